! usage: call KERNELS.lua
! The time of a prepared call from Fortran on the CPU, describing its array afresh each time.
program time_call
  use, intrinsic :: iso_fortran_env
  use weft
  implicit none

  integer, parameter :: trials = 20, runs = 5000
  real(real64), target :: u(4, 4) = 1
  character(4096) :: script
  type(weft_context) :: context
  type(weft_call) :: scale
  integer(int64) :: before, after, per_second, best = huge(0_int64)
  integer :: trial, run

  call get_command_argument(1, script)
  call check(weft_open(context))
  call check(weft_load_file(context, script))
  call check(weft_prepare(scale, context, "scale", [weft_field(u), weft_scalar(1.0_real64)]))
  do trial = 1, trials
    call system_clock(before, per_second)
    do run = 1, runs
      call check(weft_run(scale, [weft_field(u), weft_scalar(1.0_real64)]))
    end do
    call system_clock(after)
    best = min(best, after - before)
  end do
  print "(a, f5.3, a)", "Prepared call from Fortran on 4 x 4 cells of cpu: ", 1e6_real64 * best / per_second / runs, " us"

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status /= WEFT_OK) error stop weft_message()
  end subroutine

end program
