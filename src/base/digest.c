#include "base/digest.h"

#include <xxhash.h>

Digest digest_add(Digest so_far, const void *data, size_t bytes) {
  XXH128_hash_t added = XXH3_128bits(data, bytes);
  uint64_t both[] = {so_far.low, so_far.high, added.low64, added.high64};
  XXH128_hash_t chained = XXH3_128bits(both, sizeof both);
  return (Digest){chained.low64, chained.high64};
}
