! The loop of examples/pi.lua in Fortran, made parallel in the way that one of the macros below chooses.
! usage: pi INTERVALS      It prints the estimate, and the best seconds of a few runs.
program time_pi
  use, intrinsic :: iso_fortran_env
#ifdef OPENMP_TARGET
  use omp_lib
#endif
  implicit none
  character(32) :: argument
  integer(int64) :: before, after, per_second, best = huge(0_int64), spent = 0
  integer :: intervals, setting
  real(real64) :: estimate

#ifdef OPENMP_TARGET
  if (omp_get_num_devices() == 0) error stop "there is no device"
#endif
  call get_command_argument(1, argument)
  read (argument, *) intervals
  estimate = pi(1000, 1) ! starts the threads or the device
  do setting = 0, 5
    call system_clock(before, per_second)
    estimate = pi(intervals, groups=528 * 2**setting)
    call system_clock(after)
    best = min(best, after - before)
    spent = spent + after - before
    if (spent > per_second) exit
  end do
  print *, estimate, real(best, real64) / per_second

contains

  real(real64) function pi(n, groups)
    integer, value :: n, groups
    real(real64) :: h, s
    integer :: i
#ifdef CONCURRENT
    ! Before Fortran 2023 the loop cannot reduce, so each group has a sum of its own.
    real(real64) :: sums(groups)
    integer :: group, each
#endif
    h = 1d0 / n
    s = 0
#ifdef CONCURRENT
    each = (n - 1) / groups + 1
    do concurrent (group = 1:groups)
      sums(group) = sum_between((group - 1) * each + 1, min(group * each, n), h)
    end do
    s = sum(sums)
#else
#if defined OPENMP
    !$omp parallel do simd reduction(+:s)
#elif defined OPENMP_TARGET
    !$omp target teams distribute parallel do simd num_teams(groups) reduction(+:s) map(tofrom: s)
#elif defined OPENACC
    !$acc parallel loop gang vector num_gangs(groups) vector_length(128) reduction(+:s)
#endif
    do i = 1, n
      s = s + 4 / (1 + ((i - 0.5d0) * h)**2)
    end do
#endif
    pi = s * h
  end function

  pure real(real64) function sum_between(first, last, h) result(s)
    integer, value :: first, last
    real(real64), value :: h
    integer :: i
    s = 0
    do i = first, last
      s = s + 4 / (1 + ((i - 0.5d0) * h)**2)
    end do
  end function

end program
