#!/bin/sh
# usage: digest-sources.sh ROOT OUTPUT
# Writes a C file with a digest of all that can shape generated code. Leaves it alone if nothing has changed.
set -eu
digest=$(cd "$1" && find codegen src -type f ! -name '.*' -print0 | LC_ALL=C sort -z | xargs -0 cat | sha256sum)
line="const char source_digest[] = \"${digest%% *}\";"
[ -f "$2" ] && [ "$(cat "$2")" = "$line" ] || echo "$line" >"$2"
