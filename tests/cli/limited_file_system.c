// Preloaded, this plays a file system that lacks the calls named in CUNMF_TEST_LACKS.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int unless_lacking(const char* call, const char* from, const char* to) {
  const char* lacking = getenv("CUNMF_TEST_LACKS");
  if (lacking != NULL && strstr(lacking, call) != NULL) {
    errno = ENOSYS;
    return -1;
  }
  return ((int (*)(const char*, const char*))dlsym(RTLD_NEXT, call))(from, to);
}

int rename(const char* from, const char* to) {
  return unless_lacking("rename", from, to);
}

int symlink(const char* from, const char* to) {
  return unless_lacking("symlink", from, to);
}

int link(const char* from, const char* to) {
  return unless_lacking("link", from, to);
}

// As between the hosts of some NFS mounts.
int flock(int file, int operation) {
  return 0;
}

// As in containers, each of which has its own process 1.
int getpid(void) {
  return 1;
}
