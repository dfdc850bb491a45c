! weft for Fortran 2018. Compile this file with your own sources, and link with libweft.
! The procedures are those of weft.h, which documents them; docs/embedding.md lists the differences.
module weft
  use, intrinsic :: iso_c_binding
  implicit none
  private

  public :: weft_version, weft_message, weft_compiles, weft_set
  public :: weft_field, weft_input, weft_on, weft_allocate, weft_mirror, weft_push, weft_pull, weft_pin
  public :: weft_free, weft_copy, weft_scalar
  public :: weft_open, weft_close, weft_load_file, weft_load_string, weft_prepare, weft_run, weft_release
  public :: weft_tune, weft_tune_order, weft_reorder, weft_use_stream, weft_wait
  public :: weft_use_team, weft_split, weft_share

  integer(c_int), parameter, public :: WEFT_OK = 0, WEFT_INVALID = 1, WEFT_FAULT = 2, WEFT_LIMIT = 3, &
    WEFT_NO_MEMORY = 4, WEFT_NO_DEVICE = 5, WEFT_COMPILER = 6, WEFT_IO = 7, WEFT_INTERNAL = 8
  integer(c_int), parameter, public :: WEFT_F64 = 0, WEFT_F32 = 1, WEFT_I64 = 2, WEFT_I32 = 3, WEFT_U8 = 4
  integer, parameter, public :: WEFT_MAX_RANK = 8
  integer(c_int), parameter :: KIND_NIL = 0, KIND_BOOLEAN = 1, KIND_INTEGER = 2, KIND_NUMBER = 3, KIND_FIELD = 4

  ! An array or a scalar. It begins as C's weft_array does.
  type, bind(C), public :: weft_value
    type(c_ptr) :: data = c_null_ptr
    integer(c_int) :: type = WEFT_F64, rank = 0
    integer(c_int64_t) :: extent(WEFT_MAX_RANK) = 0, stride(WEFT_MAX_RANK) = 0
    character(kind=c_char) :: device(16) = c_null_char
    type(c_ptr) :: storage = c_null_ptr
    integer(c_int) :: kind = KIND_FIELD
    integer(c_int64_t) :: bits = 0
  end type

  type, public :: weft_context
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: weft_call
    type(c_ptr) :: handle = c_null_ptr
  end type

  ! C's weft_value.
  type, bind(C) :: c_value
    integer(c_int) :: kind
    integer(c_int64_t) :: bits
  end type

  type, bind(C) :: c_trial
    character(kind=c_char) :: choice(512)
    integer(c_int) :: order(WEFT_MAX_RANK)
    real(c_double) :: time
  end type

  type, bind(C) :: c_sample
    type(c_ptr) :: call
    integer(c_int) :: count
    type(c_ptr) :: arguments
    real(c_double) :: weight
  end type

  ! The best that tuning found: a schedule or an order, and its time as a multiple of the time before.
  type, public :: weft_trial
    character(:), allocatable :: choice
    integer :: order(WEFT_MAX_RANK) = 0 ! the axes of the first array, fastest first
    real(c_double) :: time = 1
  end type

  ! A result of a kernel, in each form that it has.
  type, public :: weft_result
    real(c_double) :: number = 0
    integer(c_int64_t) :: integer = 0
    logical :: boolean = .false., is_nil = .true.
  end type

  ! Both borrow an array or a section. The first refuses what cannot be written, such as an expression.
  interface weft_field
    module procedure field_f64, field_f32, field_i64, field_i32, field_u8
  end interface
  interface weft_input
    module procedure input_f64, input_f32, input_i64, input_i32, input_u8
  end interface

  interface weft_scalar
    module procedure scalar_f64, scalar_f32, scalar_i64, scalar_i32, scalar_logical
  end interface

  interface
    integer(c_int64_t) function weft_compiles() bind(C)
      import
    end function
    integer(c_int) function weft_push(mirror) bind(C)
      import
      type(weft_value), intent(in) :: mirror
    end function
    integer(c_int) function weft_pull(mirror) bind(C)
      import
      type(weft_value) :: mirror
    end function
    integer(c_int) function weft_pin(array) bind(C)
      import
      type(weft_value), intent(inout) :: array
    end function
    subroutine weft_free(array) bind(C)
      import
      type(weft_value), intent(inout) :: array
    end subroutine
    integer(c_int) function weft_copy(to, from) bind(C)
      import
      type(weft_value) :: to, from
    end function
    integer(c_int) function weft_wait() bind(C)
      import
    end function

    integer(c_size_t) function strlen(text) bind(C)
      import
      type(c_ptr), value :: text
    end function
    type(c_ptr) function c_version() bind(C, name="weft_version")
      import
    end function
    type(c_ptr) function c_message() bind(C, name="weft_message")
      import
    end function
    integer(c_int) function c_set(variable, value) bind(C, name="weft_set")
      import
      character(kind=c_char), intent(in) :: variable(*)
      character(kind=c_char), intent(in), optional :: value(*)
    end function
    integer(c_int) function c_allocate(array, device, type, rank, extent, order) bind(C, name="weft_allocate")
      import
      type(weft_value), intent(inout) :: array
      character(kind=c_char), intent(in) :: device(*)
      integer(c_int), value :: type, rank
      integer(c_int64_t), intent(in) :: extent(*)
      integer(c_int), intent(in), optional :: order(*)
    end function
    integer(c_int) function c_mirror(mirror, device, original, order) bind(C, name="weft_mirror")
      import
      type(weft_value), intent(inout) :: mirror
      character(kind=c_char), intent(in) :: device(*)
      type(weft_value) :: original
      integer(c_int), intent(in), optional :: order(*)
    end function
    integer(c_int) function c_open(context) bind(C, name="weft_open")
      import
      type(c_ptr), intent(out) :: context
    end function
    subroutine c_close(context) bind(C, name="weft_close")
      import
      type(c_ptr), value :: context
    end subroutine
    integer(c_int) function c_load_file(context, path) bind(C, name="weft_load_file")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function c_load_string(context, source, name) bind(C, name="weft_load_string")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: source(*), name(*)
    end function
    integer(c_int) function c_prepare(call, context, kernel, options, count, arguments) bind(C, name="weft_prepare")
      import
      type(c_ptr), intent(out) :: call
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: kernel(*), options(*)
      integer(c_int), value :: count
      type(c_value) :: arguments(*)
    end function
    integer(c_int) function c_run(call, count, arguments, result_count, results) bind(C, name="weft_run")
      import
      type(c_ptr), value :: call
      integer(c_int), value :: count, result_count
      type(c_value) :: arguments(*), results(*)
    end function
    integer(c_int) function c_tune(call, count, arguments, seconds, trials, room) bind(C, name="weft_tune")
      import
      type(c_ptr), value :: call
      integer(c_int), value :: count
      type(c_value) :: arguments(*)
      real(c_double), value :: seconds
      type(c_trial) :: trials
      integer(c_int) :: room
    end function
    integer(c_int) function c_tune_order(count, samples, seconds, trials, room) bind(C, name="weft_tune_order")
      import
      integer(c_int), value :: count
      type(c_sample) :: samples
      real(c_double), value :: seconds
      type(c_trial) :: trials
      integer(c_int) :: room
    end function
    integer(c_int) function c_reorder(array, order, block) bind(C, name="weft_reorder")
      import
      type(weft_value), intent(inout) :: array
      integer(c_int), intent(in) :: order(*)
      integer(c_int), value :: block
    end function
    integer(c_int) function weft_use_team(team) bind(C)
      import
      type(c_ptr), value :: team
    end function
    integer(c_int) function c_split(array, device, type, rank, extent, order, parts) bind(C, name="weft_split")
      import
      type(weft_value), intent(out) :: array
      character(kind=c_char), intent(in) :: device(*)
      integer(c_int), value :: type, rank
      integer(c_int64_t), intent(in) :: extent(*)
      type(c_ptr), value :: order
      integer(c_int), intent(in) :: parts(*)
    end function
    integer(c_int) function weft_share(array, share, start) bind(C)
      import
      type(weft_value), intent(in) :: array
      type(weft_value), intent(out) :: share
      integer(c_int64_t), intent(out) :: start(*)
    end function
    subroutine c_release(call) bind(C, name="weft_release")
      import
      type(c_ptr), value :: call
    end subroutine
    integer(c_int) function c_use_stream(device, stream) bind(C, name="weft_use_stream")
      import
      character(kind=c_char), intent(in) :: device(*)
      integer(c_intptr_t), value :: stream
    end function
  end interface

contains

  ! ---- Strings

  function to_c(text) result(terminated)
    character(*), intent(in), optional :: text
    character(:, kind=c_char), allocatable :: terminated
    terminated = c_null_char
    if (present(text)) terminated = trim(text) // c_null_char
  end function

  function from_c(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(address, letters, [strlen(address)])
    text = transfer(letters, repeat(" ", size(letters)))
  end function

  ! ---- The library

  function weft_version() result(text)
    character(:), allocatable :: text
    text = from_c(c_version())
  end function

  function weft_message() result(text)
    character(:), allocatable :: text
    text = from_c(c_message())
  end function

  integer function weft_set(variable, value) result(status)
    character(*), intent(in) :: variable
    character(*), intent(in), optional :: value
    if (present(value)) then
      status = c_set(to_c(variable), to_c(value))
    else
      status = c_set(to_c(variable))
    end if
  end function

  integer function weft_use_stream(device, stream) result(status)
    character(*), intent(in) :: device
    integer(c_intptr_t), intent(in) :: stream
    status = c_use_stream(to_c(device), stream)
  end function

  ! ---- Arrays
  ! These are bind(C) because gfortran otherwise passes a copy of a section such as particles%x.

  type(weft_value) function input_f64(cells) result(array) bind(C, name="")
    real(c_double), target, intent(in) :: cells(..)
    integer(c_int), parameter :: cell_type = WEFT_F64
    include "weft_describe.inc"
  end function

  type(weft_value) function input_f32(cells) result(array) bind(C, name="")
    real(c_float), target, intent(in) :: cells(..)
    integer(c_int), parameter :: cell_type = WEFT_F32
    include "weft_describe.inc"
  end function

  type(weft_value) function input_i64(cells) result(array) bind(C, name="")
    integer(c_int64_t), target, intent(in) :: cells(..)
    integer(c_int), parameter :: cell_type = WEFT_I64
    include "weft_describe.inc"
  end function

  type(weft_value) function input_i32(cells) result(array) bind(C, name="")
    integer(c_int32_t), target, intent(in) :: cells(..)
    integer(c_int), parameter :: cell_type = WEFT_I32
    include "weft_describe.inc"
  end function

  type(weft_value) function input_u8(cells) result(array) bind(C, name="")
    integer(c_int8_t), target, intent(in) :: cells(..)
    integer(c_int), parameter :: cell_type = WEFT_U8
    include "weft_describe.inc"
  end function

  type(weft_value) function field_f64(cells) bind(C, name="")
    real(c_double), target, intent(inout) :: cells(..)
    field_f64 = input_f64(cells)
  end function

  type(weft_value) function field_f32(cells) bind(C, name="")
    real(c_float), target, intent(inout) :: cells(..)
    field_f32 = input_f32(cells)
  end function

  type(weft_value) function field_i64(cells) bind(C, name="")
    integer(c_int64_t), target, intent(inout) :: cells(..)
    field_i64 = input_i64(cells)
  end function

  type(weft_value) function field_i32(cells) bind(C, name="")
    integer(c_int32_t), target, intent(inout) :: cells(..)
    field_i32 = input_i32(cells)
  end function

  type(weft_value) function field_u8(cells) bind(C, name="")
    integer(c_int8_t), target, intent(inout) :: cells(..)
    field_u8 = input_u8(cells)
  end function

  ! The same array, with its address taken as one on a device: inside OpenACC's host_data, for instance.
  type(weft_value) function weft_on(device, array)
    character(*), intent(in) :: device
    type(weft_value), intent(in) :: array
    integer :: k
    weft_on = array
    weft_on%device = c_null_char
    do k = 1, min(len_trim(device), size(array%device)) ! letter by letter, since joining strings would cost a malloc
      weft_on%device(k) = device(k:k)
    end do
  end function

  ! Axes count from 1 here. Whatever is missing stays invalid, for the library to refuse.
  function c_order(order, rank)
    integer, intent(in) :: order(:), rank
    integer(c_int) :: c_order(WEFT_MAX_RANK)
    c_order = -1
    if (size(order) == rank .and. rank <= WEFT_MAX_RANK) c_order(:rank) = order - 1
  end function

  integer function weft_allocate(array, type, extent, device, order) result(status)
    type(weft_value), intent(out) :: array
    integer(c_int), intent(in) :: type
    integer(c_int64_t), intent(in) :: extent(:)
    character(*), intent(in), optional :: device
    integer, intent(in), optional :: order(:)
    if (present(order)) then
      status = c_allocate(array, to_c(device), type, size(extent), extent, c_order(order, size(extent)))
    else
      status = c_allocate(array, to_c(device), type, size(extent), extent)
    end if
  end function

  integer function weft_mirror(mirror, original, device, order) result(status)
    type(weft_value), intent(out) :: mirror
    type(weft_value) :: original
    character(*), intent(in), optional :: device
    integer, intent(in), optional :: order(:)
    if (present(order)) then
      status = c_mirror(mirror, to_c(device), original, c_order(order, original%rank))
    else
      status = c_mirror(mirror, to_c(device), original)
    end if
  end function

  ! ---- Arguments and results

  type(weft_value) function scalar_f64(number) result(argument)
    real(c_double), intent(in) :: number
    argument = weft_value(kind=KIND_NUMBER, bits=transfer(number, 0_c_int64_t))
  end function

  type(weft_value) function scalar_f32(number) result(argument)
    real(c_float), intent(in) :: number
    argument = scalar_f64(real(number, c_double))
  end function

  type(weft_value) function scalar_i64(number) result(argument)
    integer(c_int64_t), intent(in) :: number
    argument = weft_value(kind=KIND_INTEGER, bits=number)
  end function

  type(weft_value) function scalar_i32(number) result(argument)
    integer(c_int32_t), intent(in) :: number
    argument = weft_value(kind=KIND_INTEGER, bits=number)
  end function

  type(weft_value) function scalar_logical(truth) result(argument)
    logical, intent(in) :: truth
    logical(c_bool) :: bytes(8)
    bytes = truth
    argument = weft_value(kind=KIND_BOOLEAN, bits=transfer(bytes, 0_c_int64_t))
  end function

  integer function weft_tune(call, arguments, seconds, best) result(status)
    type(weft_call), intent(in) :: call
    type(weft_value), target :: arguments(:)
    real(c_double), intent(in) :: seconds
    type(weft_trial), intent(out), optional :: best
    type(c_value) :: values(size(arguments))
    type(c_trial) :: trial
    integer(c_int) :: found
    call to_values(arguments, values)
    found = 1
    status = c_tune(call%handle, size(values), values, seconds, trial, found)
    if (present(best)) best = to_trial(trial, found)
  end function

  integer function weft_tune_order(call, arguments, seconds, best) result(status)
    type(weft_call), intent(in) :: call
    type(weft_value), target :: arguments(:)
    real(c_double), intent(in) :: seconds
    type(weft_trial), intent(out) :: best
    type(c_value), target :: values(size(arguments) + 1)
    type(c_trial) :: trial
    integer(c_int) :: found
    call to_values(arguments, values)
    found = 1
    status = c_tune_order(1, c_sample(call%handle, size(arguments), c_loc(values), 0), seconds, trial, found)
    best = to_trial(trial, found)
  end function

  type(weft_trial) function to_trial(trial, found)
    type(c_trial), intent(in) :: trial
    integer(c_int), intent(in) :: found
    integer :: k
    to_trial%choice = ""
    if (found == 0) return
    do k = 1, findloc(trial%choice, c_null_char, 1) - 1
      to_trial%choice = to_trial%choice // trial%choice(k)
    end do
    to_trial%order = trial%order + 1
    to_trial%time = trial%time
  end function

  integer function weft_reorder(array, order, block) result(status)
    type(weft_value), intent(inout) :: array
    integer, intent(in) :: order(:)
    integer, intent(in), optional :: block
    integer(c_int) :: cells
    cells = 0
    if (present(block)) cells = block
    status = c_reorder(array, [order - 1, spread(-1, 1, WEFT_MAX_RANK)], cells)
  end function

  integer function weft_split(array, type, extent, parts, device) result(status)
    type(weft_value), intent(out) :: array
    integer(c_int), intent(in) :: type
    integer(c_int64_t), intent(in) :: extent(:)
    integer, intent(in) :: parts(:)
    character(*), intent(in), optional :: device
    status = c_split(array, to_c(device), type, size(extent), extent, c_null_ptr, [parts, spread(0, 1, WEFT_MAX_RANK)])
  end function

  subroutine to_values(arguments, values)
    type(weft_value), target :: arguments(:)
    type(c_value), intent(out) :: values(:)
    integer :: k
    do k = 1, size(arguments)
      values(k) = c_value(arguments(k)%kind, arguments(k)%bits)
      if (values(k)%kind == KIND_FIELD) values(k)%bits = transfer(c_loc(arguments(k)), 0_c_intptr_t)
    end do
  end subroutine

  elemental type(weft_result) function to_result(value) result(result)
    type(c_value), intent(in) :: value
    select case (value%kind)
    case (KIND_BOOLEAN)
      result = weft_result(boolean=transfer(value%bits, .true._c_bool), is_nil=.false.)
    case (KIND_INTEGER)
      result = weft_result(real(value%bits, c_double), value%bits, .true., .false.)
    case (KIND_NUMBER)
      result = weft_result(transfer(value%bits, 0._c_double), 0, .true., .false.)
    case (KIND_NIL)
      result = weft_result()
    end select
  end function

  ! ---- Kernels

  integer function weft_open(context) result(status)
    type(weft_context), intent(out) :: context
    status = c_open(context%handle)
  end function

  subroutine weft_close(context)
    type(weft_context), intent(inout) :: context
    call c_close(context%handle)
    context = weft_context()
  end subroutine

  integer function weft_load_file(context, path) result(status)
    type(weft_context), intent(in) :: context
    character(*), intent(in) :: path
    status = c_load_file(context%handle, to_c(path))
  end function

  integer function weft_load_string(context, source) result(status)
    type(weft_context), intent(in) :: context
    character(*), intent(in) :: source
    status = c_load_string(context%handle, to_c(source), to_c("(string)"))
  end function

  integer function weft_prepare(call, context, kernel, arguments, options) result(status)
    type(weft_call), intent(out) :: call
    type(weft_context), intent(in) :: context
    character(*), intent(in) :: kernel
    type(weft_value), target :: arguments(:)
    character(*), intent(in), optional :: options
    type(c_value) :: values(size(arguments))
    call to_values(arguments, values)
    status = c_prepare(call%handle, context%handle, to_c(kernel), to_c(options), size(values), values)
  end function

  recursive integer function weft_run(call, arguments, results) result(status)
    type(weft_call), intent(in) :: call
    type(weft_value), target :: arguments(:)
    type(weft_result), intent(out), optional :: results(:)
    integer, parameter :: MOST = 255 ! automatic arrays would cost a malloc
    type(c_value) :: values(MOST), returned(MOST)
    integer :: wanted
    wanted = 0
    if (present(results)) wanted = size(results)
    call to_values(arguments(:min(size(arguments), MOST)), values)
    status = c_run(call%handle, size(arguments), values, wanted, returned)
    if (status == WEFT_OK .and. present(results)) results = to_result(returned(:wanted))
  end function

  subroutine weft_release(call)
    type(weft_call), intent(inout) :: call
    call c_release(call%handle)
    call = weft_call()
  end subroutine

end module
