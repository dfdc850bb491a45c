// Lines, indentation and identifiers of generated source.
#include "codegen/gpu/source.h"

#include "base/digest.h"
#include "codegen/gpu/prelude.h"

#include <string.h>

enum { LONGEST_STEM = 24, DEEPEST_INDENT = 24 };

// The part of an identifier before its number.
struct Stem {
  const char *text;
  int taken;
};

Source *source_new(Arena *arena, Dialect dialect, bool hints) {
  Source *source = ARENA_NEW(arena, Source, 1);
  *source = (Source){.arena = arena, .dialect = dialect, .hints = hints, .text = text_new(arena)};
  return source;
}

PRINTF_LIKE(2, 0) static void begin_line(Source *source, const char *format, va_list arguments) {
  for (int i = 0; i < source->indent && i < DEEPEST_INDENT; i++) text_append(&source->text, "  ", 2);
  text_vprintf(&source->text, format, arguments);
}

void source_line(Source *source, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  begin_line(source, format, arguments);
  va_end(arguments);
  source_gap(source);
}

void source_gap(Source *source) { text_append(&source->text, "\n", 1); }

void source_open(Source *source, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  begin_line(source, format, arguments);
  va_end(arguments);
  text_append(&source->text, " {\n", 3);
  source->indent++;
}

void source_else(Source *source) {
  source->indent--;
  source_open(source, "} else");
}

void source_close(Source *source) {
  source->indent--;
  source_line(source, "}");
}

// Keeps ASCII letters and digits, joined by single underscores. Lower case keeps clear of macros like M_PI_2.
static void sanitise(const char *hint, char stem[LONGEST_STEM + 1]) {
  int length = 0;
  for (; *hint && length < LONGEST_STEM; hint++) {
    char c = *hint >= 'A' && *hint <= 'Z' ? *hint - 'A' + 'a' : *hint;
    if ((c >= 'a' && c <= 'z') || (length && c >= '0' && c <= '9'))
      stem[length++] = c;
    else if (length && stem[length - 1] != '_')
      stem[length++] = '_';
  }
  if (length && stem[length - 1] == '_') length--;
  stem[length] = '\0';
}

static struct Stem *find_stem(struct Stem *slots, int capacity, const char *text) {
  uint64_t at = digest_add((Digest){0}, text, strlen(text)).low % capacity;
  while (slots[at].text && strcmp(slots[at].text, text)) at = (at + 1) % capacity;
  return &slots[at];
}

static void grow_stems(Source *source) {
  int capacity = 2 * source->stems.capacity + 64;
  struct Stem *slots = ARENA_NEW(source->arena, struct Stem, capacity);
  for (int i = 0; i < source->stems.capacity; i++) {
    struct Stem stem = source->stems.slots[i];
    if (stem.text) *find_stem(slots, capacity, stem.text) = stem;
  }
  source->stems.slots = slots;
  source->stems.capacity = capacity;
}

const char *source_name(Source *source, const char *hint, const char *fallback) {
  char clean[LONGEST_STEM + 1] = "";
  if (source->hints && hint) sanitise(hint, clean);
  const char *text = *clean ? clean : fallback;

  if (2 * source->stems.count >= source->stems.capacity) grow_stems(source);
  struct Stem *stem = find_stem(source->stems.slots, source->stems.capacity, text);
  if (!stem->text) {
    stem->text = arena_string(source->arena, text);
    source->stems.count++;
  }
  return text_format(source->arena, "%s_%d", text, ++stem->taken);
}

void source_forget_names(Source *source) { source->stems.count = source->stems.capacity = 0; }

const char *source_finish(Source *source) {
  Text file = text_new(source->arena);
  prelude_print(&file, source->dialect, source->text.data);
  text_append(&file, source->text.data, source->text.length);
  return file.data;
}
