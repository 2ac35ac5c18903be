# supervise.sh MARK runs in the guest. It runs the user's command on a terminal, so that
# its output is not held back and its input stays open. Then it prints MARK and the status.
exec 3<>/dev/ttyS1
setsid sh /tmp/command <&3 >&3 2>&3 3>&- &
group=$!
echo $group >/tmp/group
wait $group
status=$?
# What the command has left in the background counts as a part of it.
while [ $status = 0 ] && kill -0 -$group; do sleep 0.2; done
printf '%s%d\n' "$1" $status >&3
