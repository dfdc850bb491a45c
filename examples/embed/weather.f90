! A Fortran model hands its column physics to weft, and checks the result against its own routine. It does so
! first on its own arrays, then on mirrors in each storage order, on WEFT_DEVICE, to see which is fastest.
!
!   gfortran -O2 $(pkg-config --variable=fortran_source weft) weather.f90 $(pkg-config --libs weft) -o weather
!   ./weather [weather.lua]
program weather
  use, intrinsic :: iso_fortran_env, only: dp => real64, int64, error_unit
  use weft
  implicit none

  integer, parameter :: nx = 128, ny = 64, nz = 40, steps = 10
  integer, parameter :: TEMPERATURE = 1, VAPOUR = 2
  real(dp), parameter :: rate = 0.3_dp, heating = 2490

  real(dp), allocatable, target :: state(:, :, :, :), expected(:, :, :, :)
  real(dp), target :: pressure(nz)
  real(dp) :: expected_rain
  character(4096) :: script = "weather.lua"
  type(weft_context) :: context
  type(weft_value) :: own(3), mirrors(3)
  type(weft_call) :: physics
  type(weft_trial) :: best
  integer :: k

  allocate (state(0:nx + 1, 0:ny + 1, nz, 2), expected(0:nx + 1, 0:ny + 1, nz, 2))
  pressure = [(1e5_dp * exp(-0.02_dp * k), k = 1, nz)]
  call run_in_fortran()

  if (command_argument_count() > 0) call get_command_argument(1, script)
  call check(weft_open(context))
  call check(weft_load_file(context, script))

  own = [weft_field(state(:, :, :, TEMPERATURE)), weft_field(state(:, :, :, VAPOUR)), weft_input(pressure)]
  call check(weft_prepare(physics, context, "physics", [own, weft_scalar(rate)]))
  call start(state)
  call run_in_weft(own, "weft, in place")
  call compare()

  ! Tuning works on copies. The model's own arrays cannot move, so mirrors take the order that it finds.
  call start(state)
  call check(weft_tune_order(physics, [own, weft_scalar(rate)], 1.0_dp, best))
  call check(weft_mirror(mirrors(1), own(1), order=best%order(:3)))
  call check(weft_mirror(mirrors(2), own(2), order=best%order(:3)))
  call check(weft_mirror(mirrors(3), own(3)))
  call check(weft_tune(physics, [mirrors, weft_scalar(rate)], 1.0_dp))
  call run_in_weft(mirrors, "weft, tuned, " // best%choice)
  do k = 1, 3
    call check(weft_pull(mirrors(k)))
    call weft_free(mirrors(k))
  end do
  call compare()
  call weft_release(physics)
  call weft_close(context)
  deallocate (state, expected)

contains

  subroutine run_in_weft(fields, title)
    type(weft_value), intent(in) :: fields(3)
    character(*), intent(in) :: title
    type(weft_result) :: results(1)
    real(dp) :: rain, before
    integer :: step

    rain = 0
    before = 0
    do step = 1, steps
      if (step == 2) before = now() ! the first run compiles
      call check(weft_run(physics, [fields, weft_scalar(rate)], results))
      rain = rain + results(1)%number
    end do
    call report(title, now() - before)
    if (.not. abs(rain - expected_rain) < 1e-10_dp * expected_rain) error stop "the rain differs from Fortran's"
  end subroutine

  subroutine check(status)
    integer, intent(in) :: status
    if (status == WEFT_OK) return
    write (error_unit, "(a)") weft_message()
    error stop 1
  end subroutine

  ! ---- The model as it was

  subroutine start(s)
    real(dp), intent(out) :: s(0:, 0:, :, :)
    integer :: i, j, k
    do concurrent (i = 0:nx + 1, j = 0:ny + 1, k = 1:nz)
      s(i, j, k, TEMPERATURE) = 295 - k + 3 * sin(0.1_dp * i) * cos(0.2_dp * j)
      s(i, j, k, VAPOUR) = 0.016_dp * exp(-0.05_dp * k) * (1 + 0.2_dp * sin(0.3_dp * (i + j + k)))
    end do
  end subroutine

  subroutine mix(column)
    real(dp), intent(inout) :: column(:)
    real(dp) :: upper(nz), pivot
    integer :: k
    upper(1) = -rate / (1 + rate)
    column(1) = column(1) / (1 + rate)
    do k = 2, nz
      pivot = 1 + merge(2, 1, k < nz) * rate + rate * upper(k - 1)
      upper(k) = -rate / pivot
      column(k) = (column(k) + rate * column(k - 1)) / pivot
    end do
    do k = nz - 1, 1, -1
      column(k) = column(k) - upper(k) * column(k + 1)
    end do
  end subroutine

  subroutine condense(T, q, rain)
    real(dp), intent(inout) :: T(:), q(:), rain
    real(dp) :: saturated, excess
    integer :: k
    do k = 1, nz
      saturated = 380 / pressure(k) * exp(17.27_dp * (T(k) - 273.15_dp) / (T(k) - 35.86_dp))
      if (q(k) <= saturated) cycle
      excess = (q(k) - saturated) / (1 + heating * saturated * 4098 / (T(k) - 35.86_dp)**2)
      T(k) = T(k) + heating * excess
      q(k) = q(k) - excess
      rain = rain + excess
    end do
  end subroutine

  subroutine run_in_fortran()
    real(dp) :: before
    integer :: step, i, j
    call start(expected)
    expected_rain = 0
    before = 0
    do step = 1, steps
      if (step == 2) before = now()
      do j = 1, ny
        do i = 1, nx
          call mix(expected(i, j, :, TEMPERATURE))
          call mix(expected(i, j, :, VAPOUR))
          call condense(expected(i, j, :, TEMPERATURE), expected(i, j, :, VAPOUR), expected_rain)
        end do
      end do
    end do
    call report("Fortran, one thread", now() - before)
  end subroutine

  ! ---- Checking and timing

  subroutine compare()
    if (.not. all(abs(state - expected) <= 1e-11_dp * abs(expected))) error stop "the state differs from Fortran's"
  end subroutine

  real(dp) function now()
    integer(int64) :: ticks, per_second
    call system_clock(ticks, per_second)
    now = real(ticks, dp) / real(per_second, dp)
  end function

  subroutine report(title, seconds)
    character(*), intent(in) :: title
    real(dp), intent(in) :: seconds
    print "(a, t22, f8.3, a)", title, 1e3_dp * seconds / (steps - 1), " ms a step"
  end subroutine

end program
