/* Sets an action for a signal, uses a compressor, and then meets that signal.
 *
 *   signals NUMBER default|ignore|handler|one-shot sent|fault after|during
 */
#include <h5zwasm.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int number;

static void say(const char *line) {
    if (write(1, line, strlen(line)) < 0) _exit(2);
}

static void handle(int signal) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    say(sigismember(&blocked, number) && sigismember(&blocked, SIGUSR1) ? "handled\n"
                                                                        : "unmasked\n");
}

/* A compressor that loops on blocks with this first byte runs until its deadline. */
static void *compress(void *first) {
    static unsigned char values[4096];
    size_t shape = sizeof values, size;
    void *packet;
    values[0] = (size_t)first;
    if (h5zwasm_encode("faulty(fault=loop)", "u8", 1, 0, 1, &shape, values, NULL, &packet, &size))
        _exit(3);
    return NULL;
}

static void (*handler_in_force(void))(int) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    return action.sa_handler;
}

static void cause_fault(void) {
    volatile int zero = 0, nine = 9, *volatile nowhere = NULL;
    if (number == SIGSEGV) *nowhere = 1;
    if (number == SIGFPE) zero = nine / zero;
    __builtin_trap();
}

int main(int argc, char **argv) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    number = atoi(argv[1]);
    struct sigaction action = {.sa_handler = handle};
    if (!strcmp(argv[2], "default")) action.sa_handler = SIG_DFL;
    if (!strcmp(argv[2], "ignore")) action.sa_handler = SIG_IGN;
    if (!strcmp(argv[2], "one-shot")) action.sa_flags = SA_RESETHAND;
    sigaddset(&action.sa_mask, SIGUSR1);
    sigaction(number, &action, NULL);

    compress((void *)1);
    if (handler_in_force() != action.sa_handler) return 4;
    if (!strcmp(argv[4], "during")) {
        pthread_t thread;
        pthread_create(&thread, NULL, compress, (void *)0xBD);
        do usleep(50000);
        while (handler_in_force() == action.sa_handler);
    }
    if (!strcmp(argv[3], "sent"))
        raise(number);
    else
        cause_fault();
    say("survived\n");
    _exit(0);
}
