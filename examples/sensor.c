/* A range profile sensor in C with nothing but libzmq.
 *
 *     cc sensor.c -lzmq -o sensor && ./sensor tcp://127.0.0.1:7550
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <zmq.h>

enum { CELLS = 256, PROFILES = 20 };

/* The little of MessagePack that a message needs. Its numbers are big-endian. */
static unsigned char message[2048], *at;
static void put(int tag, uint64_t value, int bytes) {
    *at++ = (unsigned char)tag;
    while (bytes--) *at++ = (unsigned char)(value >> 8 * bytes);
}
static void map(int pairs) { put(0x80 | pairs, 0, 0); }
static void list(int items) { put(0x90 | items, 0, 0); }
static void integer(uint64_t value) { put(0xcf, value, 8); }
static void real(double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    put(0xcb, bits, 8);
}
static void bytes(int tag, const void *data, size_t size) {
    put(tag, size, 2);
    memcpy(at, data, size);
    at += size;
}
static void text(const char *value) { bytes(0xda, value, strlen(value)); }

int main(int argc, char **argv) {
    void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_XPUB);
    int timeout_ms = 10000;
    const char *endpoint = argc > 1 ? argv[1] : "tcp://127.0.0.1:7550";
    int is_ipv6 = strchr(endpoint, '[') != NULL; /* not always on, since `localhost` would then mean ::1 */
    char subscription[1];
    zmq_setsockopt(socket, ZMQ_IPV6, &is_ipv6, sizeof is_ipv6);
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &timeout_ms, sizeof timeout_ms);
    zmq_setsockopt(socket, ZMQ_LINGER, &timeout_ms, sizeof timeout_ms);
    /* What is sent before the engine has subscribed is lost, so wait for that. */
    if (zmq_connect(socket, endpoint) || zmq_recv(socket, subscription, 1, 0) < 0) {
        fprintf(stderr, "no engine: %s\n", zmq_strerror(zmq_errno()));
        return 1;
    }

    for (int seq = 0; seq < PROFILES; seq++) {
        float x[CELLS]; /* one bright point over a rough floor */
        for (int cell = 0; cell < CELLS; cell++) x[cell] = 0.002f * (float)((cell * cell + seq * 7) % 11);
        x[99] = x[101] = 0.43f;
        x[100] = 1;

        at = message;
        map(7);
        text("v"), integer(1);
        text("source"), text("c-radar");
        text("seq"), integer((uint64_t)seq);
        text("track"), list(1), integer(17);
        text("t"), list(1), real(seq / 10.0);
        text("meta"), map(1), text("cell_m"), real(0.15);
        text("columns"), map(1), text("x"), map(3);
        text("dtype"), text("<f4"); /* ">f4" on a big-endian processor */
        text("shape"), list(2), integer(1), integer(CELLS);
        text("data"), bytes(0xc5, x, sizeof x);

        zmq_send(socket, "hrrp/", 5, ZMQ_SNDMORE);
        zmq_send(socket, message, (size_t)(at - message), 0);
    }
    zmq_close(socket);
    return zmq_ctx_term(context);
}
