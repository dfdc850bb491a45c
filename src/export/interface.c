// What a user of an exported kernel sees: its entry point and messages, a C header and a Fortran module.
#include "export/exporter.h"

#include <string.h>

typedef struct {
  const char *c, *fortran;
} TypeNames;

static const TypeNames cell_names[] = {
    [CELL_F64] = {"double", "real(c_double)"},      [CELL_F32] = {"float", "real(c_float)"},
    [CELL_I64] = {"int64_t", "integer(c_int64_t)"}, [CELL_I32] = {"int32_t", "integer(c_int32_t)"},
    [CELL_U8] = {"uint8_t", "integer(c_int8_t)"},
};

static TypeNames names_of(IrType type) {
  if (type == IR_BOOL) return (TypeNames){"bool", "logical(c_bool)"};
  return cell_names[type == IR_I64 ? CELL_I64 : type == IR_F32 ? CELL_F32 : CELL_F64];
}

typedef struct {
  const char *name;
  bool written;
} Argument;

// The entry point, as it grows a parameter at a time.
typedef struct {
  Exporter *e;
  VEC(Argument) fields;
  Text parameters, notes;         // in C
  Text dummies, declarations;     // in Fortran
  Text before, data, call, after; // in its body
} Entry;

static void add_parameter(Entry *entry, const char *name, const char *c, const char *fortran) {
  text_printf(&entry->parameters, "%s\n    %s", entry->parameters.length ? "," : "", c);
  text_printf(&entry->dummies, "%s &\n        %s", entry->dummies.length ? "," : "", name);
  text_printf(&entry->declarations, "      %s\n", fortran);
}

// ---- Inputs

static bool may_be_written(const Exporter *e, const IrNode *param) {
  VEC_EACH (launch, e->program->host->nodes) {
    for (int k = 0; launch->op == IR_LAUNCH && k < launch->count; k++) {
      const IrNode *array = launch->in[k];
      bool may_be_it = array == param || (array->op != IR_PARAM && array->op != IR_TEMP);
      if (may_be_it && e->program->tasks.at[launch->imm.i]->written[k]) return true;
    }
  }
  return false;
}

static bool has_data_region(Dialect dialect) {
  return dialect == DIALECT_OPENACC || dialect == DIALECT_OPENMP_TARGET;
}

// These come before the data region, where an overlap would end the process or lose what was written. One
// array that is passed twice and mapped alike is left to each loop's own check.
static void refuse_overlaps(Entry *entry, Argument field) {
  VEC_EACH (other, entry->fields) {
    if (!has_data_region(entry->e->source->dialect)) break;
    text_printf(&entry->before, "  if (%s(&%s_field, &%s_field)) return OVERLAP;\n",
                other.written != field.written ? "overlap" : "overlap_in_part", other.name, field.name);
  }
  VEC_PUSH(entry->e->arena, entry->fields, field);
}

static void add_field(Entry *entry, const IrNode *param, const char *name) {
  Arena *arena = entry->e->arena;
  Dialect dialect = entry->e->source->dialect;
  TypeNames type = cell_names[param->array->cell];
  int rank = param->array->rank;
  bool written = may_be_written(entry->e, param);
  const char *order = export_order(entry->e, param), *extent = text_format(arena, "%s_extent", name);
  add_parameter(entry, name, text_format(arena, "%s%s *%s", written ? "" : "const ", type.c, name),
                dialect_is_gpu(dialect) ? text_format(arena, "type(c_ptr), value :: %s", name)
                                        : text_format(arena, "%s, intent(%s) :: %s(*)", type.fortran,
                                                      written ? "inout" : "in", name));
  add_parameter(entry, extent, text_format(arena, "const int64_t %s[%d]", extent, rank),
                text_format(arena, "integer(c_int64_t), intent(in) :: %s(%d)", extent, rank));

  text_printf(&entry->notes, "//   %s is packed, with its axes in this order, fastest first:", name);
  for (const char *axis = order; *axis; axis++) text_printf(&entry->notes, " %c", *axis + 1);
  text_printf(&entry->notes, "\n");
  text_printf(&entry->before, "  const field %s_field = callers_field(%s, sizeof *%s, %s, \"%s\");\n", name,
              name, name, extent, order);
  refuse_overlaps(entry, (Argument){name, written});
  const char *clause = dialect == DIALECT_OPENACC ? written ? "copy(" : "copyin("
                       : written                  ? "map(tofrom: "
                                                  : "map(to: ";
  text_printf(&entry->data, " \\\n      %s%s[0:%s_field.cells])", clause, name, name);
  text_printf(&entry->call, ", %s_field", name);
}

static void add_input(Entry *entry, const IrNode *param) {
  Arena *arena = entry->e->arena;
  const char *name = source_name(entry->e->source, param->name, "input");
  if (entry->e->request->routine->inputs[param->imm.i].argument < 0)
    text_printf(&entry->notes,
                "//   %s is not an argument of the Lua function, but something that it captures\n", name);
  if (param->array) {
    add_field(entry, param, name);
    return;
  }
  TypeNames type = names_of(param->type);
  add_parameter(entry, name, text_format(arena, "%s %s", type.c, name),
                text_format(arena, "%s, value :: %s", type.fortran, name));
  text_printf(&entry->call, ", %s", name);
}

// ---- Results

static const Alternative *end_of_run(const Alternative *first) {
  while (first->when >= 0) first++;
  return first + 1;
}

// A value that is sometimes a float is always given as one. One that is nil leaves its variable as it was.
static void add_returned(Entry *entry, const Alternative *first) {
  Arena *arena = entry->e->arena;
  IrType widest = IR_BOOL;
  for (const Alternative *a = first; a < end_of_run(first); a++)
    if (a->value.type > widest) widest = a->value.type;
  const char *name = source_name(entry->e->source, NULL, "returned");
  TypeNames type = names_of(widest);
  add_parameter(entry, name, text_format(arena, "%s *%s", type.c, name),
                text_format(arena, "%s, intent(inout) :: %s", type.fortran, name));

  text_printf(&entry->after, "  *%s = ", name);
  for (const Alternative *a = first; a < end_of_run(first); a++) {
    if (a->when >= 0) text_printf(&entry->after, "result%d ? ", a->when);
    if (a->value.type == IR_VOID)
      text_printf(&entry->after, "*%s", name);
    else if (a->result >= 0)
      text_printf(&entry->after, "result%d", a->result);
    else
      text_printf(&entry->after, "%s", c_constant(arena, a->value.type, a->value.word));
    text_printf(&entry->after, a->when >= 0 ? " : " : ";\n");
  }
}

static void add_results(Entry *entry) {
  IrNodes results = entry->e->program->host->results;
  for (int k = 0; k < results.count; k++) {
    text_printf(&entry->before, "  %s result%d = 0;\n", c_type(results.at[k]->type), k);
    text_printf(&entry->call, ", &result%d", k);
  }
  const Routine *routine = entry->e->request->routine;
  const Alternative *run = routine->alternatives; // the first gives only the number of values
  for (int k = 0; k < routine->most_returned; k++) add_returned(entry, run = end_of_run(run));
}

// ---- Messages

// The numbers in a message are not kept. In a C string, octal escapes make any text harmless.
static void append_quoted(Text *out, const char *text, bool is_pattern) {
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (is_pattern && *c == '%' && c[1])
      text_printf(out, *++c == '%' ? "%%" : "...");
    else
      text_printf(out, *c < ' ' || *c > '~' || strchr("\"\\?", *c) ? "\\%03o" : "%c", *c);
  }
}

static void print_messages(Exporter *e, const char *linkage) {
  Source *s = e->source;
  source_open(s, "%sconst char *%s_message(int status)", linkage, e->request->name);
  source_open(s, "static const char *const messages[] =");
  source_line(s, "\"no error\", \"not enough memory\", \"%s\", \"the GPU failed\",",
              has_data_region(s->dialect) ? "a field overlaps another"
                                          : "a field that is written overlaps another");
  VEC_EACH (site, e->sites) {
    Text message = text_new(e->arena);
    if (site) {
      append_quoted(&message, site->file, false);
      text_printf(&message, ":%d: ", site->line);
    }
    append_quoted(&message, site && site->message ? site->message : "a check failed", true);
    source_line(s, "\"%s\",", message.data);
  }
  s->indent--;
  source_line(s, "};");
  source_line(s, "return status >= 0 && status < %d ? messages[status] : \"no such status\";",
              EXPORT_FIRST_SITE + e->sites.count);
  source_close(s);
}

// ---- The three files

static void print_entry(Entry *entry, const char *linkage, const char *signature) {
  Source *s = entry->e->source;
  source_line(s, "%s%s {\n%s  kernel_run run = {0};\n  int status = %s;", linkage, signature,
              entry->before.data, dialect_is_gpu(s->dialect) ? "begin_run(&run)" : "0");
  if (entry->data.length && has_data_region(s->dialect))
    source_line(s, "  #pragma %s data%s", s->dialect == DIALECT_OPENACC ? "acc" : "omp target",
                entry->data.data);
  source_line(s, "  %sstatus = compute(&run%s);", dialect_is_gpu(s->dialect) ? "if (!status) " : "",
              entry->call.data);
  source_line(s, "  if ((status = end_run(&run, status))) return status;\n%s  return 0;\n}\n",
              entry->after.data);
}

static const char header_pattern[] = "// The kernel %s, exported by weft. Fields are in %s memory.\n"
                                     "// Extents follow the kernel's declarations, halos included.\n"
                                     "%s"
                                     "#pragma once\n\n"
                                     "#include <stdbool.h>\n"
                                     "#include <stdint.h>\n\n"
                                     "#ifdef __cplusplus\n"
                                     "extern \"C\" {\n"
                                     "#endif\n\n"
                                     "// Returns 0, or a status that the function below explains.\n"
                                     "%s;\n"
                                     "const char *%s_message(int status);\n\n"
                                     "#ifdef __cplusplus\n"
                                     "}\n"
                                     "#endif\n";

static const char fortran_pattern[] =
    "! The kernel %1$s, exported by weft. %1$s.h says how its fields are stored.\n"
    "module %1$s_kernel\n"
    "  use, intrinsic :: iso_c_binding\n"
    "  implicit none\n"
    "  interface\n"
    "    integer(c_int) function %1$s_run(%2$s) &\n"
    "        bind(c, name='%1$s_run')\n"
    "      import\n"
    "%3$s"
    "    end function\n"
    "    type(c_ptr) function %1$s_message(status) &\n"
    "        bind(c, name='%1$s_message')\n"
    "      import\n"
    "      integer(c_int), value :: status\n"
    "    end function\n"
    "  end interface\n"
    "contains\n"
    "  ! The message as a Fortran string.\n"
    "  function %1$s_text(status) result(text)\n"
    "    integer(c_int), intent(in) :: status\n"
    "    character(:), allocatable :: text\n"
    "    character(kind=c_char), pointer :: letters(:)\n"
    "    call c_f_pointer(%1$s_message(status), letters, [huge(0)])\n"
    "    text = ''\n"
    "    do while (letters(len(text) + 1) /= c_null_char)\n"
    "      text = text // letters(len(text) + 1)\n"
    "    end do\n"
    "  end function\n"
    "end module\n";

void export_interface(Exporter *e, ExportFiles *files) {
  Arena *arena = e->arena;
  const char *name = e->request->name;
  Entry entry = {.e = e};
  Text *texts[] = {&entry.parameters, &entry.notes, &entry.dummies, &entry.declarations,
                   &entry.before,     &entry.data,  &entry.call,    &entry.after};
  for (int k = 0; k < COUNT_OF(texts); k++) *texts[k] = text_new(arena);
  source_forget_names(e->source);
  VEC_EACH (param, e->program->host->params) add_input(&entry, param);
  add_results(&entry);

  bool on_gpu = dialect_is_gpu(e->source->dialect);
  const char *linkage = on_gpu ? "extern \"C\" " : "";
  const char *signature =
      text_format(arena, "int %s_run(%s)", name, entry.parameters.length ? entry.parameters.data : "void");
  print_entry(&entry, linkage, signature);
  print_messages(e, linkage);
  if (on_gpu) source_line(e->source, "#endif");
  files->header = text_format(arena, header_pattern, name, on_gpu ? "the GPU's" : "the host's",
                              entry.notes.data, signature, name);
  files->fortran = text_format(arena, fortran_pattern, name, entry.dummies.data, entry.declarations.data);
}
