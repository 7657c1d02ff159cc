// Plays the effects in the folder that it is given, and sees that nothing else happens meanwhile.

#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static int allocations = 0;
static int locks = 0;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): these stand in for the C library's.
#ifndef __SANITIZE_ADDRESS__
void* __libc_malloc(size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

void* malloc(size_t bytes) { return ++allocations, __libc_malloc(bytes); }
void* aligned_alloc(size_t unit, size_t bytes) {
  return ++allocations, __libc_memalign(unit, bytes);
}
void free(void* block) { ++allocations, __libc_free(block); }

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks;
  while (pthread_mutex_trylock(mutex) == EBUSY) continue;
  return 0;
}
#endif
// NOLINTEND(bugprone-reserved-identifier, readability-*)

enum { SAMPLES = 5000 };
static float sound[SAMPLES], whole[SAMPLES], pieces[SAMPLES];

static bool plays_alike_in_any_blocks(TapegradEffect* effect) {
  tapegrad_effect_process(effect, sound, whole, SAMPLES);
  tapegrad_effect_reset(effect);
  for (int64_t done = 0, size = 0; done < SAMPLES; done += size, ++size) {
    const int64_t count = size < SAMPLES - done ? size : SAMPLES - done;
    tapegrad_effect_process(effect, sound + done, pieces + done, count);
  }
  for (int i = 0; i < SAMPLES; ++i) {
    if (whole[i] != pieces[i]) return false;
  }
  return whole[1] != whole[2];
}

static bool plays_undisturbed(TapegradEffect* effect) {
  allocations = locks = 0;
  return plays_alike_in_any_blocks(effect) && allocations == 0 && locks == 0;
}

static bool calls_the_system(TapegradEffect* effect) { return effect != NULL && getppid() > 0; }

/// Whether `work` succeeds in a process that any system call but its exit would end.
static bool succeeds_sealed(bool (*work)(TapegradEffect*), TapegradEffect* effect) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const struct sock_fprog filter = {sizeof(rules) / sizeof(rules[0]), rules};
  const pid_t child = fork();
  if (child == 0) {
    _exit(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || !work(effect));
  }
  int status = 1;
  return waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char** argv) {
  if (argc != 2 || chdir(argv[1]) != 0) return 2;
  for (int i = 0; i < SAMPLES; ++i) sound[i] = (float)((i * i % 101) - 50) / 100;
  TapegradEffect* effect = NULL;
  FAILS(tapegrad_effect_load("missing.nam", &effect), "missing.nam");
  CHECK(tapegrad_effect_process(NULL, sound, whole, 1) == TAPEGRAD_ERROR);

  const char* const files[] = {"wavenet.nam", "lstm.nam"};
  for (int i = 0; i < 2; ++i) {
    allocations = locks = 0;
    OK(tapegrad_effect_load(files[i], &effect));
    CHECK(tapegrad_effect_sample_rate(effect) == 48000);
#ifndef __SANITIZE_ADDRESS__
    CHECK(allocations > 0 && locks > 0 && !succeeds_sealed(calls_the_system, effect));
    CHECK(succeeds_sealed(plays_undisturbed, effect));
#else
    (void)succeeds_sealed, (void)calls_the_system, (void)plays_undisturbed;
    puts("skipped: the sanitizer allocates and calls the system itself");
#endif
    CHECK(plays_alike_in_any_blocks(effect));
    CHECK(tapegrad_effect_process(effect, NULL, whole, 1) == TAPEGRAD_ERROR);
    CHECK(tapegrad_effect_process(effect, sound, whole, -1) == TAPEGRAD_ERROR);
    tapegrad_effect_free(effect);
  }
  return summary();
}
