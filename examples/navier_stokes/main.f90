! A Fortran main that owns the state, and has the solver in scheme.lua advance a Taylor-Green vortex in place.
!
!   gfortran -O2 $(pkg-config --variable=fortran_source weft) main.f90 $(pkg-config --libs weft) -o vortex
!   ./vortex [scheme.lua]
program vortex
  use, intrinsic :: iso_fortran_env, only: dp => real64, error_unit
  use weft
  implicit none

  integer, parameter :: n = 32, nz = 4, steps = 32
  real(dp), parameter :: pi = acos(-1.0_dp), h = 2 * pi / n, dt = 0.25_dp / steps, viscosity = 0.1_dp

  real(dp), target :: state(n, n, nz, 5)
  real(dp) :: x, y, left, exact
  character(4096) :: script = "scheme.lua"
  type(weft_context) :: context
  type(weft_call) :: advance
  type(weft_value) :: arguments(5)
  integer :: i, j, round

  do j = 1, n
    do i = 1, n
      x = (i - 0.5_dp) * h
      y = (j - 0.5_dp) * h
      state(i, j, :, 1) = 1
      state(i, j, :, 2) = cos(x) * sin(y)
      state(i, j, :, 3) = -sin(x) * cos(y)
      state(i, j, :, 4) = 0
      state(i, j, :, 5) = (100 / 1.4_dp - (cos(2 * x) + cos(2 * y)) / 4) / 0.4_dp + sum(state(i, j, 1, 2:3)**2) / 2
    end do
  end do

  if (command_argument_count() > 0) call get_command_argument(1, script)
  call check(weft_open(context))
  call check(weft_load_file(context, script))
  arguments = [weft_field(state), weft_scalar(viscosity), weft_scalar(h), weft_scalar(dt), weft_scalar(steps)]
  call check(weft_prepare(advance, context, "navier_stokes", arguments))

  do round = 1, 4
    call check(weft_run(advance, arguments))
    left = sum(sum(state(:, :, :, 2:4)**2, dim=4) / (2 * state(:, :, :, 1))) / (n * n * nz) / 0.25_dp
    exact = exp(-4 * viscosity * round * steps * dt)
    print "(a, f4.2, a, f6.4, a, f6.4)", "t = ", round * steps * dt, ": energy ", left, ", exactly ", exact
    if (.not. abs(left - exact) < 0.004_dp) error stop "the vortex decays at the wrong rate"
  end do
  call weft_release(advance)
  call weft_close(context)

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status == WEFT_OK) return
    write (error_unit, "(a)") weft_message()
    error stop 1
  end subroutine

end program
