// A DTA collector on librdmacm, for any RDMA NIC and for Soft-RoCE.
//
//   cc -O2 -o collector collector.c -lrdmacm -libverbs
//   collector [--stock] DIR PORT:BYTES...
//
// Each PORT gets a region of BYTES zero bytes, mapped from DIR/PORT.region. DIR
// must be on tmpfs, such as /dev/shm: pages of other files cannot stay pinned.
// Any number of queue pairs may connect to a port, and they share its region.
//
// With --stock it has the habits of DTA's own collector: one connection a port
// in its lifetime, no READ or atomic, no receive posted, and memory cleared two
// seconds after its SEND (the first 32 bytes on port 1337, else all of it).
#include <arpa/inet.h>
#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MAX_STORES = 64, RECEIVES = 64, COMPLETIONS = 1 << 16, RECEIVE_BYTES = 1 << 16, KEYWRITE_PORT = 1337, CLEAR_AFTER_MS = 2000 };

struct store {
	unsigned port;
	size_t length;
	void *memory;
	struct ibv_mr *region;
	bool taken;
	long clear_at; // in milliseconds, or 0
};

static struct store stores[MAX_STORES];
static bool stock;
// All connections come through one device, and share these.
static struct ibv_pd *domain;
static struct ibv_cq *completions;
static struct ibv_device_attr limits;
static struct ibv_mr *receive_buffer;

static void check(bool ok, const char *what) {
	if (!ok) perror(what), exit(1);
}

static long now_ms(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

// SENDs and immediate data are counted and not kept, so one buffer serves all.
// Each queue pair has its own receives, as some NICs have no shared receive queue.
static void post_receive(struct ibv_qp *qp) {
	struct ibv_sge piece = {(uintptr_t)receive_buffer->addr, RECEIVE_BYTES, receive_buffer->lkey};
	struct ibv_recv_wr request = {.wr_id = (uintptr_t)qp, .sg_list = &piece, .num_sge = 1}, *failed;
	if (ibv_post_recv(qp, &request, &failed)) perror("post a receive");
}

static void open_device(struct ibv_context *device) {
	check((domain = ibv_alloc_pd(device)) != NULL, "allocate a protection domain");
	check(!ibv_query_device(device, &limits), "query the device");
	int depth = limits.max_cqe < COMPLETIONS ? limits.max_cqe : COMPLETIONS;
	check((completions = ibv_create_cq(device, depth, NULL, NULL, 0)) != NULL, "create a completion queue");
	check((receive_buffer = ibv_reg_mr(domain, malloc(RECEIVE_BYTES), RECEIVE_BYTES, IBV_ACCESS_LOCAL_WRITE)) != NULL, "register a buffer");
}

static void accept_request(struct rdma_cm_id *id, const struct rdma_conn_param *asked) {
	struct store *store = id->context;
	if (stock && store->taken) return; // no answer at all
	store->taken = true;
	if (!domain) open_device(id->verbs);
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | (stock ? 0 : IBV_ACCESS_REMOTE_READ);
	if (!stock && limits.atomic_cap != IBV_ATOMIC_NONE) access |= IBV_ACCESS_REMOTE_ATOMIC;
	if (!store->region) check((store->region = ibv_reg_mr(domain, store->memory, store->length, access)) != NULL, "register the region");

	int resources = asked->responder_resources < limits.max_qp_rd_atom ? asked->responder_resources : limits.max_qp_rd_atom;
	struct rdma_conn_param granted = {.responder_resources = stock ? 0 : resources, .rnr_retry_count = 7};
	struct ibv_qp_init_attr qp = {
		.send_cq = completions, .recv_cq = completions, .qp_type = IBV_QPT_RC,
		.cap = {.max_send_wr = 1, .max_send_sge = 1, .max_recv_wr = RECEIVES, .max_recv_sge = 1, .max_inline_data = 16},
	};
	bool made = !rdma_create_qp(id, domain, &qp);
	for (int i = 0; i < RECEIVES && made && !stock; i++) post_receive(id->qp);
	if (!made || rdma_accept(id, &granted)) perror("accept"), rdma_reject(id, NULL, 0);
}

// greet tells the sender where to write, in 16 little-endian bytes.
static void greet(struct rdma_cm_id *id) {
	struct store *store = id->context;
	struct ibv_qp_attr state;
	check(!ibv_query_qp(id->qp, &state, IBV_QP_RQ_PSN, &(struct ibv_qp_init_attr){0}), "query the queue pair");
	printf("connected port=%u qpn=%u psn=%u addr=%ju len=%zu rkey=%u\n", store->port, id->qp->qp_num, state.rq_psn,
	       (uintmax_t)(uintptr_t)store->memory, store->length, store->region->rkey);

	struct { uint64_t address; uint32_t length, rkey; } greeting = {
		htole64((uintptr_t)store->memory), htole32(store->length), htole32(store->region->rkey)};
	struct ibv_sge piece = {(uintptr_t)&greeting, sizeof greeting, 0};
	struct ibv_send_wr request = {.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED}, *failed;
	if (ibv_post_send(id->qp, &request, &failed)) perror("send the greeting");
	if (stock) store->clear_at = now_ms() + CLEAR_AFTER_MS;
}

static void handle_completions(void) {
	for (struct ibv_wc done; completions && ibv_poll_cq(completions, 1, &done) > 0;) {
		if (done.status == IBV_WC_WR_FLUSH_ERR) continue; // the receives of a connection that has ended
		if (done.status != IBV_WC_SUCCESS) {
			printf("failed %s\n", ibv_wc_status_str(done.status));
		} else if (done.opcode & IBV_WC_RECV) {
			printf("received bytes=%u immediate=%u\n", done.byte_len, done.wc_flags & IBV_WC_WITH_IMM ? ntohl(done.imm_data) : 0);
			post_receive((struct ibv_qp *)(uintptr_t)done.wr_id);
		}
	}
}

static void handle_event(struct rdma_event_channel *channel) {
	struct rdma_cm_event *pending;
	check(!rdma_get_cm_event(channel, &pending), "read an event");
	struct rdma_cm_event event = *pending;
	rdma_ack_cm_event(pending);
	switch (event.event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		return accept_request(event.id, &event.param.conn);
	case RDMA_CM_EVENT_ESTABLISHED:
		return greet(event.id);
	case RDMA_CM_EVENT_DISCONNECTED:
		printf("disconnected port=%u\n", ((struct store *)event.id->context)->port);
		rdma_disconnect(event.id);
		// fall through
	case RDMA_CM_EVENT_REJECTED:
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		handle_completions(); // they may name the queue pair
		if (event.id->qp) rdma_destroy_qp(event.id);
		rdma_destroy_id(event.id);
		break;
	default:
		break;
	}
}

static void open_store(struct store *store, struct rdma_event_channel *channel, const char *dir) {
	char path[4096];
	snprintf(path, sizeof path, "%s/%u.region", dir, store->port);
	int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
	check(file >= 0 && !ftruncate(file, store->length), path);
	store->memory = mmap(NULL, store->length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	check(store->memory != MAP_FAILED, "map the region");

	struct rdma_cm_id *listener;
	struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(store->port)}; // takes IPv4 too
	check(!rdma_create_id(channel, &listener, store, RDMA_PS_TCP) && !rdma_bind_addr(listener, (struct sockaddr *)&any) &&
	      !rdma_listen(listener, 1024), "listen");
}

int main(int argc, char **argv) {
	stock = argc > 1 && !strcmp(argv[1], "--stock");
	int first = stock ? 3 : 2, count = argc - first;
	bool usable = count > 0 && count <= MAX_STORES;
	for (int i = 0; usable && i < count; i++) usable = sscanf(argv[first + i], "%u:%zu", &stores[i].port, &stores[i].length) == 2;
	if (!usable) return fputs("usage: collector [--stock] DIR PORT:BYTES...\n", stderr), 2;

	struct rdma_event_channel *channel = rdma_create_event_channel();
	check(channel, "open RDMA-CM");
	for (int i = 0; i < count; i++) open_store(&stores[i], channel, argv[first - 1]);
	setlinebuf(stdout);
	puts("ready");
	for (;;) {
		if (poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, 20) > 0) handle_event(channel);
		handle_completions();
		for (struct store *store = stores; store < stores + count; store++) {
			if (!store->clear_at || now_ms() < store->clear_at) continue;
			memset(store->memory, 0, store->port == KEYWRITE_PORT && store->length > 32 ? 32 : store->length);
			store->clear_at = 0;
			printf("cleared port=%u\n", store->port);
		}
	}
}
