// A collector with a ring of records, on librdmacm, for any RDMA NIC and for Soft-RoCE.
//
//   cc -O2 -o ring ring.c -lrdmacm -libverbs
//   ring [RECORDS_PER_SECOND]
//
// It listens on port 7471 for one sender at a time, and tells its region in the REP. A sender shows
// its records by the tail, by immediate data or in SENDs. docs/records.md has the commands.
#include <arpa/inet.h>
#include <endian.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PORT = 7471, SLOTS = 1024, MOST_IN_A_SEND = 64 };

struct record {
	uint64_t time, seq;
	uint32_t switch_id, flow;
	uint16_t depth, unused;
	uint32_t sum; // the CRC-32 of all before it
};

static struct {
	_Alignas(64) _Atomic uint64_t tail; // the records that the sender has written
	_Alignas(64) _Atomic uint64_t head; // the records that we have consumed
	_Alignas(64) struct record slots[SLOTS];
	struct record receives[SLOTS][MOST_IN_A_SEND];
} memory;

static struct ibv_pd *domain;
static struct ibv_mr *region;
static struct ibv_cq *completions;
static struct rdma_cm_id *sender;
static unsigned long good, bad, overrun;

static void check(bool ok, const char *what) {
	if (!ok) perror(what), exit(1);
}

static double seconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

static uint32_t crc32(const void *data, size_t length) {
	uint32_t crc = ~0u;
	for (const uint8_t *byte = data; length--; byte++) {
		crc ^= *byte;
		for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	}
	return ~crc;
}

// consume takes the record at the head. Your own work goes here.
static void consume(void) {
	uint64_t head = memory.head;
	struct record r = memory.slots[head % SLOTS];
	if (r.sum != crc32(&r, offsetof(struct record, sum)) || r.seq < head) bad++;
	else if (r.seq > head) overrun++;
	else good++;
	memory.head = head + 1; // only now may the sender use the slot again
}

static void post_receive(uint64_t i) {
	struct ibv_sge piece = {(uintptr_t)memory.receives[i], sizeof memory.receives[i], region->lkey};
	struct ibv_recv_wr request = {.wr_id = i, .sg_list = &piece, .num_sge = 1}, *failed;
	check(!ibv_post_recv(sender->qp, &request, &failed), "post a receive");
}

// handle_completions moves the tail for a sender that does not write it.
static void handle_completions(void) {
	for (struct ibv_wc done; sender && ibv_poll_cq(completions, 1, &done) > 0;) {
		if (done.status != IBV_WC_SUCCESS) continue; // the connection has ended
		uint64_t tail = memory.tail, count = done.byte_len / sizeof(struct record);
		if (done.wc_flags & IBV_WC_WITH_IMM && ntohl(done.imm_data) != (uint32_t)tail) bad++;
		for (uint64_t i = 0; done.opcode == IBV_WC_RECV && i < count; i++)
			memory.slots[(tail + i) % SLOTS] = memory.receives[done.wr_id][i];
		memory.tail = tail + count;
		post_receive(done.wr_id);
	}
}

static void accept_request(struct rdma_cm_id *id) {
	if (sender) return (void)(rdma_reject(id, NULL, 0), rdma_destroy_id(id)); // a ring has one writer
	if (!domain) {
		int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
		check((domain = ibv_alloc_pd(id->verbs)), "allocate a protection domain");
		check((region = ibv_reg_mr(domain, &memory, sizeof memory, access)), "register the region");
		check((completions = ibv_create_cq(id->verbs, 4 * SLOTS, NULL, NULL, 0)), "create a completion queue");
	}
	struct ibv_qp_init_attr qp = {
		.send_cq = completions, .recv_cq = completions, .qp_type = IBV_QPT_RC,
		.cap = {.max_send_wr = 1, .max_send_sge = 1, .max_recv_wr = SLOTS, .max_recv_sge = 1},
	};
	check(!rdma_create_qp(sender = id, domain, &qp), "create a queue pair");
	for (int i = 0; i < SLOTS; i++) post_receive(i);
	struct { uint64_t address; uint32_t rkey, length; } told = {
		htobe64((uintptr_t)&memory), htobe32(region->rkey), htobe32((char *)memory.receives - (char *)&memory)};
	struct rdma_conn_param granted = {.private_data = &told, .private_data_len = sizeof told, .responder_resources = 1};
	check(!rdma_accept(id, &granted), "accept");
}

static void handle_event(struct rdma_event_channel *channel) {
	struct rdma_cm_event *pending;
	check(!rdma_get_cm_event(channel, &pending), "read an event");
	struct rdma_cm_event event = *pending;
	rdma_ack_cm_event(pending);
	if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		accept_request(event.id);
	} else if (event.event != RDMA_CM_EVENT_ESTABLISHED && event.id == sender) {
		handle_completions();
		while (memory.head < memory.tail) consume();
		printf("good=%lu bad=%lu overrun=%lu\n", good, bad, overrun);
		rdma_disconnect(sender);
		rdma_destroy_qp(sender);
		rdma_destroy_id(sender);
		sender = NULL;
	}
}

int main(int argc, char **argv) {
	double rate = argc > 1 ? atof(argv[1]) : 1e9;
	if (argc > 2 || !(rate > 0)) return fputs("usage: ring [RECORDS_PER_SECOND]\n", stderr), 2;
	struct rdma_event_channel *channel = rdma_create_event_channel();
	check(channel, "open RDMA-CM");
	struct rdma_cm_id *listener;
	struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(PORT)}; // takes IPv4 too
	check(!rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) && !rdma_bind_addr(listener, (struct sockaddr *)&any) &&
	      !rdma_listen(listener, 8), "listen");
	setlinebuf(stdout);
	puts("ready");
	for (double due = seconds();;) {
		handle_completions();
		double now = seconds();
		bool busy = false;
		for (; memory.head < memory.tail && due <= now; due += 1 / rate) consume(), busy = true;
		if (memory.head == memory.tail && due < now) due = now; // idle time is not saved up
		if (poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, busy ? 0 : 1) > 0) handle_event(channel);
	}
}
