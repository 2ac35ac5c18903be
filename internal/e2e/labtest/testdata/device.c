// Peers that are not DTA collectors, for the tests. Regions are mapped from /tmp/N.region.
//
//   device cm BYTES          listens on port 7471, and has region 0. It wants the private data
//                            "sesame", and tells the region big-endian in its REP.
//   device fixed PEER BYTES  has queue pairs with no handshake, which answer to the QPNs from 101
//                            at the IPv4 address PEER: four RC on regions 0, 1, 0 and 1, and
//                            one UC on region 2. It prints a --remote for each.
//   device burst PEER PORT OPCODE BYTES COUNT
//                            fills region 0 at random, and posts it to a collector as COUNT messages at
//                            once. OPCODE is an ibv_wr_opcode. WRITEs fill the advertised region from its
//                            start, and the immediate data counts from 0x01020300.
#include <arpa/inet.h>
#include <endian.h>
#include <fcntl.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

enum { ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC, READS = 16 };

static struct ibv_pd *domain;
static struct ibv_qp_init_attr kind = {.qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1, 0}};

static void check(bool ok, const char *what) {
	if (!ok) perror(what), exit(1);
}

static void open_device(struct ibv_context *device) {
	check(device && (domain = ibv_alloc_pd(device)), "open the device");
	check((kind.send_cq = kind.recv_cq = ibv_create_cq(device, 16, NULL, NULL, 0)), "create a completion queue");
}

static struct ibv_mr *open_region(int index, size_t length) {
	char path[32];
	sprintf(path, "/tmp/%d.region", index);
	int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
	check(file >= 0 && !ftruncate(file, length), path);
	struct ibv_mr *region = ibv_reg_mr(domain, mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), length, ACCESS);
	check(region, "register a region");
	return region;
}

static void serve_cm(size_t length) {
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *listener;
	struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(7471)};
	check(channel && !rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) && !rdma_bind_addr(listener, (struct sockaddr *)&any) &&
	      !rdma_listen(listener, 16), "listen");
	puts("ready");
	struct ibv_mr *region = NULL;
	for (struct rdma_cm_event *event; !rdma_get_cm_event(channel, &event); rdma_ack_cm_event(event)) {
		if (event->event == RDMA_CM_EVENT_DISCONNECTED) rdma_disconnect(event->id);
		if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
		if (memcmp(event->param.conn.private_data, "sesame", 6)) {
			rdma_reject(event->id, "say the word", 12);
			continue;
		}
		// This is what a NIC does that cannot grant all that was asked for.
		if (event->param.conn.responder_resources > READS) {
			rdma_reject(event->id, NULL, 0);
			continue;
		}
		if (!region) open_device(event->id->verbs), region = open_region(0, length);
		struct { uint64_t address; uint32_t rkey, length; } told = {htobe64((uintptr_t)region->addr), htobe32(region->rkey), htobe32(length)};
		struct rdma_conn_param granted = {.private_data = &told, .private_data_len = sizeof told, .responder_resources = READS};
		check(!rdma_create_qp(event->id, domain, &kind) && !rdma_accept(event->id, &granted), "accept");
	}
}

// ipv4_gid returns the index of the port's first GID that is an IPv4 address of the peer's network.
static int ipv4_gid(const union ibv_gid *peer) {
	union ibv_gid gid;
	for (int i = 0; !ibv_query_gid(domain->context, 1, i, &gid); i++)
		if (!memcmp(gid.raw, peer->raw, 15)) return i;
	check(false, "find an IPv4 GID");
	return 0;
}

static void serve_fixed(const char *address, size_t length) {
	union ibv_gid peer = {.raw = {[10] = 0xff, 0xff}};
	check(inet_pton(AF_INET, address, peer.raw + 12) == 1, address);
	struct ibv_device **devices = ibv_get_device_list(NULL);
	open_device(devices && devices[0] ? ibv_open_device(devices[0]) : NULL);
	struct ibv_mr *regions[] = {open_region(0, length), open_region(1, length), open_region(2, length)};
	for (int i = 0; i < 5; i++) {
		bool reliable = i < 4;
		kind.qp_type = reliable ? IBV_QPT_RC : IBV_QPT_UC;
		struct ibv_qp *qp = ibv_create_qp(domain, &kind);
		struct ibv_qp_attr a = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = reliable ? ACCESS : IBV_ACCESS_REMOTE_WRITE};
		check(qp && !ibv_modify_qp(qp, &a, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS), "create a queue pair");
		a = (struct ibv_qp_attr){
			.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .dest_qp_num = 101 + i, .rq_psn = 0xffff00 - 1000 * i, .max_dest_rd_atomic = READS,
			.ah_attr = {.is_global = 1, .port_num = 1, .grh = {.dgid = peer, .sgid_index = ipv4_gid(&peer), .hop_limit = 64}},
		};
		int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
		check(!ibv_modify_qp(qp, &a, reliable ? mask | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : mask), "connect a queue pair");
		struct ibv_mr *region = regions[reliable ? i % 2 : 2];
		printf("qpn=%u,addr=%ju,len=%zu,rkey=%u,psn=%u\n", qp->qp_num, (uintmax_t)(uintptr_t)region->addr, length, region->rkey, a.rq_psn);
	}
	puts("ready");
	pause();
}

static void burst(const char *peer, const char *port, enum ibv_wr_opcode opcode, size_t size, size_t count) {
	struct rdma_addrinfo *to, hints = {.ai_port_space = RDMA_PS_TCP};
	struct rdma_cm_id *id;
	kind.cap.max_send_wr = count;
	check(!rdma_getaddrinfo(peer, port, &hints, &to) && !rdma_create_ep(&id, to, NULL, &kind), "find the peer");
	struct { uint64_t address; uint32_t length, rkey; } told;
	struct ibv_wc last;
	check(!rdma_post_recv(id, NULL, &told, sizeof told, rdma_reg_msgs(id, &told, sizeof told)) && !rdma_connect(id, NULL) &&
	      rdma_get_recv_comp(id, &last) == 1, "connect");
	domain = id->pd;
	struct ibv_mr *region = open_region(0, size * count);
	check(getrandom(region->addr, region->length, GRND_INSECURE) == region->length, "fill the region");
	for (size_t i = 0; i < count; i++) {
		struct ibv_sge part = {(uintptr_t)region->addr + i * size, size, region->lkey};
		struct ibv_send_wr *refused, message = {
			.sg_list = &part, .num_sge = 1, .opcode = opcode, .send_flags = i == count - 1 ? IBV_SEND_SIGNALED : 0,
			.imm_data = htobe32(0x01020300 + i), .wr.rdma = {told.address + i * size, told.rkey},
		};
		check(!ibv_post_send(id->qp, &message, &refused), "post");
	}
	check(rdma_get_send_comp(id, &last) == 1 && last.status == IBV_WC_SUCCESS, "complete");
	rdma_disconnect(id);
	exit(0);
}

int main(int argc, char **argv) {
	setlinebuf(stdout);
	if (argc == 3 && !strcmp(argv[1], "cm")) serve_cm(atol(argv[2]));
	if (argc == 4 && !strcmp(argv[1], "fixed")) serve_fixed(argv[2], atol(argv[3]));
	if (argc == 7 && !strcmp(argv[1], "burst")) burst(argv[2], argv[3], atoi(argv[4]), atol(argv[5]), atol(argv[6]));
	return 2;
}
