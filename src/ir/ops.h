// Every opcode, declared once: X(NAME, text name, class, number of operands or -1).
//
// Pure operations are total: on bad operands (a zero divisor, a float that fits no integer) they give some
// value and never trap. The front end guards them with checks, and any pass may run them speculatively.
// Operands have the type of the result unless a comment says otherwise. Integers wrap.
#pragma once

typedef enum {
  IR_LEAF,      // a constant, a parameter, or a value that a loop gives its body
  IR_PURE,      // depends on its operands alone
  IR_LIBM,      // pure, on floats, and named after the C function that defines it
  IR_STATEMENT, // runs in order, if its guard holds
} IrClass;

// clang-format off
#define IR_OPS(X) \
  X(CONST,     "const",     IR_LEAF, 0)  /* imm is the value */ \
  X(PARAM,     "param",     IR_LEAF, 0)  /* imm is its position */ \
  X(COUNTER,   "counter",   IR_LEAF, 0)  /* 0 .. count - 1 along axis imm of its scope */ \
  X(CARRY,     "carry",     IR_LEAF, 2)  /* (first value, next value); imm is an IrReduction */ \
  X(FINAL,     "final",     IR_PURE, 1)  /* (carry) once its loop has ended */ \
  X(EXTENT,    "extent",    IR_PURE, 2)  /* (array, constant axis); not of a LOCAL */ \
  X(SELECT,    "select",    IR_PURE, 3)  /* (bool, if true, if false) */ \
  X(CONVERT,   "convert",   IR_PURE, 1)  /* between number types; to i64 it truncates */ \
  X(BITCAST,   "bitcast",   IR_PURE, 1)  /* between i64 and f64 */ \
  /* on integers and floats */ \
  X(ADD,       "add",       IR_PURE, 2) \
  X(SUB,       "sub",       IR_PURE, 2) \
  X(MUL,       "mul",       IR_PURE, 2) \
  X(NEG,       "neg",       IR_PURE, 1) \
  X(ABS,       "abs",       IR_PURE, 1) \
  X(MIN,       "min",       IR_PURE, 2)  /* b < a ? b : a, so a NaN in b is skipped */ \
  X(MAX,       "max",       IR_PURE, 2)  /* a < b ? b : a */ \
  X(LT,        "lt",        IR_PURE, 2)  /* comparisons give a bool */ \
  X(LE,        "le",        IR_PURE, 2) \
  X(EQ,        "eq",        IR_PURE, 2) \
  /* on integers and booleans */ \
  X(AND,       "and",       IR_PURE, 2) \
  X(OR,        "or",        IR_PURE, 2) \
  X(XOR,       "xor",       IR_PURE, 2) \
  X(NOT,       "not",       IR_PURE, 1) \
  /* on integers */ \
  X(ULT,       "ult",       IR_PURE, 2)  /* unsigned: an index check is ult(index - first, extent) */ \
  X(IDIV,      "idiv",      IR_PURE, 2)  /* Lua's // */ \
  X(IMOD,      "imod",      IR_PURE, 2)  /* Lua's % */ \
  X(WRAP,      "wrap",      IR_PURE, 2)  /* IMOD by a positive extent, of an index that is mostly inside it */ \
  X(SHL,       "shl",       IR_PURE, 2)  /* shifts use the low six bits of the amount */ \
  X(SHR,       "shr",       IR_PURE, 2)  /* logical */ \
  /* only in vector code (passes/simd.h) */ \
  X(RAMP,      "ramp",      IR_PURE, 2)  /* (base, stride): base + stride * lane */ \
  X(PREFIX,    "prefix",    IR_PURE, 1)  /* (n): a bool that holds in the first n lanes */ \
  X(ACROSS,    "across",    IR_PURE, 2)  /* (value, constant IrReduction): its lanes, folded in halves */ \
  X(REBASE,    "rebase",    IR_PURE, 2)  /* (cells, line): the line that starts that much further on */ \
  /* on floats, with the same bits everywhere */ \
  X(DIV,       "div",       IR_PURE, 2) \
  X(FMA,       "fma",       IR_LIBM, 3) \
  X(SQRT,      "sqrt",      IR_LIBM, 1) \
  X(FLOOR,     "floor",     IR_LIBM, 1) \
  X(CEIL,      "ceil",      IR_LIBM, 1) \
  X(TRUNC,     "trunc",     IR_LIBM, 1) \
  X(ROUND,     "round",     IR_LIBM, 1) \
  X(RINT,      "rint",      IR_LIBM, 1) \
  X(FMOD,      "fmod",      IR_LIBM, 2) \
  X(REMAINDER, "remainder", IR_LIBM, 2) \
  X(COPYSIGN,  "copysign",  IR_LIBM, 2) \
  X(NEXTAFTER, "nextafter", IR_LIBM, 2) \
  X(LOGB,      "logb",      IR_LIBM, 1) \
  /* on floats, with last bits that depend on the device */ \
  X(RSQRT,     "rsqrt",     IR_PURE, 1) \
  X(POW,       "pow",       IR_LIBM, 2) \
  X(ATAN2,     "atan2",     IR_LIBM, 2) \
  X(HYPOT,     "hypot",     IR_LIBM, 2) \
  X(CBRT,      "cbrt",      IR_LIBM, 1) \
  X(EXP,       "exp",       IR_LIBM, 1) \
  X(EXP2,      "exp2",      IR_LIBM, 1) \
  X(EXPM1,     "expm1",     IR_LIBM, 1) \
  X(LOG,       "log",       IR_LIBM, 1) \
  X(LOG2,      "log2",      IR_LIBM, 1) \
  X(LOG10,     "log10",     IR_LIBM, 1) \
  X(LOG1P,     "log1p",     IR_LIBM, 1) \
  X(SIN,       "sin",       IR_LIBM, 1) \
  X(COS,       "cos",       IR_LIBM, 1) \
  X(TAN,       "tan",       IR_LIBM, 1) \
  X(ASIN,      "asin",      IR_LIBM, 1) \
  X(ACOS,      "acos",      IR_LIBM, 1) \
  X(ATAN,      "atan",      IR_LIBM, 1) \
  X(SINH,      "sinh",      IR_LIBM, 1) \
  X(COSH,      "cosh",      IR_LIBM, 1) \
  X(TANH,      "tanh",      IR_LIBM, 1) \
  X(ASINH,     "asinh",     IR_LIBM, 1) \
  X(ACOSH,     "acosh",     IR_LIBM, 1) \
  X(ATANH,     "atanh",     IR_LIBM, 1) \
  X(ERF,       "erf",       IR_LIBM, 1) \
  X(ERFC,      "erfc",      IR_LIBM, 1) \
  X(TGAMMA,    "tgamma",    IR_LIBM, 1) \
  X(LGAMMA,    "lgamma",    IR_LIBM, 1) \
  /* Accesses: (array, one subscript from 0 per axis [, value]). Earlier checks keep them in bounds. */ \
  X(LOAD,        "load",        IR_STATEMENT, -1) \
  X(STORE,       "store",       IR_STATEMENT, -1) \
  X(ATOMIC_ADD,  "atomic_add",  IR_STATEMENT, -1)  /* gives the old value; faults if an i32 or u8 cell overflows */ \
  X(ATOMIC_MIN,  "atomic_min",  IR_STATEMENT, -1) \
  X(ATOMIC_MAX,  "atomic_max",  IR_STATEMENT, -1) \
  X(ATOMIC_SWAP, "atomic_swap", IR_STATEMENT, -1)  /* on i64 cells */ \
  /* other statements */ \
  X(CHECK,   "check",   IR_STATEMENT, -1)  /* (bool, details...): if false, faults and ends the kernel */ \
  X(TEMP,    "temp",    IR_STATEMENT, -1)  /* (extents...): a new zeroed array, outside parallel loops */ \
  X(LOCAL,   "local",   IR_STATEMENT, 1)   /* (cells): a zeroed line, private to an iteration of a parallel */ \
                                           /* loop; its length is known outside that loop */ \
  X(FOR,     "for",     IR_STATEMENT, -1)  /* ([count]): the sequential loop */ \
  X(EACH,    "each",    IR_STATEMENT, -1)  /* (counts...): the parallel loop; with no axes it runs once */ \
  X(LAUNCH,  "launch",  IR_STATEMENT, -1)  /* (inputs...): runs the outlined task number imm */ \
  X(RESULT,  "result",  IR_STATEMENT, 1)   /* (launch): its result number imm */ \
  X(RELEASE, "release", IR_STATEMENT, 1)   /* (temp): nothing uses it from here on */
// clang-format on

typedef enum {
#define X(name, text, class, arity) IR_##name,
  IR_OPS(X)
#undef X
      IR_OP_COUNT
} IrOp;

typedef struct {
  const char *name;
  IrClass class;
  int arity;
} IrOpInfo;

extern const IrOpInfo ir_ops[IR_OP_COUNT];
