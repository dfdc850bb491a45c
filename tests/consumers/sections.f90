! Every way in which Fortran can name an array reaches the right cells, and no others.
program sections
  use, intrinsic :: iso_fortran_env
  use weft
  implicit none

  type particle
    real(real64) :: position, mass, charge
  end type

  character(*), parameter :: kernels = &
    "local weft = require 'weft'; local x, y = weft.dims('x', 'y') " // &
    "weft.kernel 'number' { u = { x:halo(1), y:from(0) }, function(u, scale, negate) " // &
    "  for i, j in weft.each(x, y:from(0)) do u[i][j] = (negate and -scale or scale) * (i + 100 * j) end " // &
    "end } " // &
    "weft.kernel 'add' { to = { x }, from = { x }, function(to, from) " // &
    "  for i in weft.each(x) do to[i] = to[i] + from[i] end " // &
    "  return #x + (1 << 60), 0.5, #x > 0, false " // &
    "end } " // &
    "weft.kernel 'corner' { u = { 2, 1, 2, 1, 2, 1, 2, 2 }, function(u) u[2][1][1][1][2][1][1][2] = 7 end }"

  type(weft_context) :: context
  type(weft_result) :: results(5)
  type(weft_value) :: mirror
  real(real64), target :: a(-3:20, 5:9), expected(-3:20, 5:9)
  real(real32), allocatable, target :: single(:, :)
  integer(int32), target :: counts(4), deep(2, 1, 2, 1, 2, 1, 2, 2)
  integer(int8), target :: bytes(4)
  type(particle), target :: particles(4)
  integer :: i, j

  call expect(weft_open(context) == WEFT_OK, "open")
  call expect(weft_load_string(context, kernels) == WEFT_OK, "load")

  a = 0
  expected = 0
  do concurrent (i = 1:10, j = 0:4)
    expected(-3 + 2 * i, 9 - j) = -0.5 * (i + 100 * j)
  end do
  call run("number", [weft_field(a(-3:20:2, 9:5:-1)), weft_scalar(0.5), weft_scalar(.true.)])
  call expect(all(a == expected), "a section with steps, reversed")

  allocate (single(0:4, -1:0), source=0.0)
  call expect(weft_mirror(mirror, weft_field(single), order=[2, 1]) == WEFT_OK, "mirror")
  call run("number", [mirror, weft_scalar(2), weft_scalar(.false.)])
  call expect(weft_pull(mirror) == WEFT_OK, "pull")
  call expect(all(single(:, 0) == [0, 202, 204, 206, 0]), "a mirror of an allocatable")
  call weft_free(mirror)
  deallocate (single)

  particles = particle(1, 2, 3)
  bytes = [1_int8, 2_int8, 3_int8, -1_int8]
  call run("add", [weft_field(particles%mass), weft_input(bytes)])
  call expect(all(particles%mass == [3, 4, 5, 257] .and. particles%position == 1 .and. particles%charge == 3), &
    "a component of an array of structures")
  call expect(results(1)%integer == 2_int64**60 + 4 .and. results(2)%number == 0.5 .and. results(3)%boolean, "results")
  call expect(.not. results(4)%boolean .and. .not. results(4)%is_nil .and. results(5)%is_nil, "false and nil")

  counts = 1
  call add_through_dummies(counts, [10, 20, 30, 40], 4)
  call expect(all(counts == [11, 21, 31, 41]), "dummy arguments")
  call run("add", [weft_field(counts(3:2)), weft_input(counts(1:0))])
  call expect(.not. results(3)%boolean, "empty sections")

  deep = 0
  call run("corner", [weft_field(deep)])
  call expect(deep(2, 1, 1, 1, 2, 1, 1, 2) == 7 .and. sum(deep) == 7, "eight axes")

  call expect(weft_copy(weft_on("cpu", weft_field(counts)), weft_input(bytes)) == WEFT_OK, "copy")
  call expect(counts(4) == 255, "what it copied")
  call expect(weft_copy(weft_on("cuda:99", weft_field(counts)), weft_input(bytes)) == WEFT_NO_DEVICE, "an absent device")
  call expect(weft_allocate(mirror, WEFT_I32, [4_int64], device="cpu") == WEFT_OK, "allocate")
  call expect(weft_copy(weft_field(counts), mirror) == WEFT_OK, "copy from it")
  call expect(all(counts == 0), "its zeros")
  call weft_free(mirror)

  call expect(weft_load_file(context, "absent.lua   ") == WEFT_IO, "a missing file")
  call expect(index(weft_message(), "absent.lua:") > 0, "its message")
  call weft_close(context)

contains

  subroutine add_through_dummies(to, from, n)
    integer, intent(in) :: n
    integer(int32), target, intent(inout) :: to(0:)
    integer(int32), target, intent(in) :: from(*)
    call run("add", [weft_field(to), weft_input(from(:n))])
  end subroutine

  subroutine run(kernel, arguments)
    character(*), intent(in) :: kernel
    type(weft_value), intent(in) :: arguments(:)
    type(weft_call) :: call
    call expect(weft_prepare(call, context, kernel, arguments) == WEFT_OK, "prepare " // kernel)
    call expect(weft_run(call, arguments, results) == WEFT_OK, "run " // kernel)
    call weft_release(call)
  end subroutine

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, *) what, " failed: ", weft_message()
    error stop 1
  end subroutine

end program
