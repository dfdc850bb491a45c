! The scheme of examples/navier_stokes in OpenMP Fortran, on the same Taylor-Green vortex. Ghost layers make the box
! periodic, and every inner loop runs along x, so that it vectorises.
! usage: navier_stokes CELLS_PER_SIDE STEPS      It prints the share of the energy that is left, and the seconds.
program navier_stokes
  use, intrinsic :: iso_fortran_env, only: dp => real64
  use omp_lib
  implicit none

  real(dp), parameter :: pi = acos(-1.0_dp), gamma = 1.4_dp, prandtl = 0.72_dp, mu = 0.1_dp
  integer, parameter :: PRESSURE = 4, TEMPERATURE = 5, SOUND = 6
  integer, parameter :: unit(3, 3) = reshape([1, 0, 0, 0, 1, 0, 0, 0, 1], [3, 3])
  real(dp), allocatable, target :: state(:, :, :, :), work(:, :, :, :), gas(:, :, :, :)
  real(dp), allocatable :: viscous(:, :, :, :, :), flux(:, :, :, :, :)
  real(dp) :: h, dt, x, y, began
  integer :: n, steps, step, i, j
  character(32) :: word

  call get_command_argument(1, word)
  read (word, *) n
  call get_command_argument(2, word)
  read (word, *) steps
  h = 2 * pi / n
  dt = 1.0_dp / steps
  allocate (state(-2:n + 3, -2:n + 3, -2:n + 3, 5), gas(-2:n + 3, -2:n + 3, -2:n + 3, 6), source=0.0_dp)
  allocate (viscous(-2:n + 3, -2:n + 3, -2:n + 3, 5, 3), flux(0:n, 0:n, 0:n, 5, 3), source=0.0_dp)
  do j = 1, n
    do i = 1, n
      x = (i - 0.5_dp) * h
      y = (j - 0.5_dp) * h
      state(i, j, :, 1) = 1
      state(i, j, :, 2) = cos(x) * sin(y)
      state(i, j, :, 3) = -sin(x) * cos(y)
      state(i, j, :, 5) = (100 / gamma - (cos(2 * x) + cos(2 * y)) / 4) / 0.4_dp + sum(state(i, j, 1, 2:3)**2) / 2
    end do
  end do
  work = state

  began = omp_get_wtime()
  do step = 1, steps
    call find_fluxes(state)
    call advance(work, 0.0_dp, state)
    call find_fluxes(work)
    call advance(work, 0.75_dp, work)
    call find_fluxes(work)
    call advance(state, 1 / 3.0_dp, work)
  end do
  began = omp_get_wtime() - began
  print *, 2 * sum(sum(state(1:n, 1:n, 1:n, 2:4)**2, dim=4) / state(1:n, 1:n, 1:n, 1)) / n**3, began

contains

  subroutine wrap(f)
    real(dp), intent(inout), contiguous :: f(-2:, -2:, -2:, :)
    integer :: k, v
    !$omp parallel do collapse(2)
    do v = 1, size(f, 4)
      do k = 1, n
        f(-2:0, 1:n, k, v) = f(n - 2:n, 1:n, k, v)
        f(n + 1:n + 3, 1:n, k, v) = f(1:3, 1:n, k, v)
        f(:, -2:0, k, v) = f(:, n - 2:n, k, v)
        f(:, n + 1:n + 3, k, v) = f(:, 1:3, k, v)
        if (k <= 3) f(:, :, k + n, v) = f(:, :, k, v)
        if (k > n - 3) f(:, :, k - n, v) = f(:, :, k, v)
      end do
    end do
  end subroutine

  subroutine find_fluxes(s)
    real(dp), intent(inout), contiguous :: s(-2:, -2:, -2:, :)
    integer :: j, k, axis
    call wrap(s)
    !$omp parallel do collapse(2)
    do k = -2, n + 3
      do j = -2, n + 3
        call primitives(s, j, k)
      end do
    end do
    !$omp parallel do collapse(2)
    do k = 1, n
      do j = 1, n
        call stresses(j, k)
      end do
    end do
    do axis = 1, 3
      call wrap(viscous(:, :, :, 2:, axis))
      !$omp parallel do collapse(2)
      do k = 1 - unit(3, axis), n
        do j = 1 - unit(2, axis), n
          call faces(s, j, k, axis, 1 - unit(1, axis))
        end do
      end do
    end do
  end subroutine

  subroutine primitives(s, j, k)
    real(dp), intent(in), contiguous :: s(-2:, -2:, -2:, :)
    integer, intent(in) :: j, k
    real(dp) :: volume, u, v, w, p
    integer :: i
    !$omp simd private(volume, u, v, w, p)
    do i = -2, n + 3
      volume = 1 / s(i, j, k, 1)
      u = s(i, j, k, 2) * volume
      v = s(i, j, k, 3) * volume
      w = s(i, j, k, 4) * volume
      p = (gamma - 1) * (s(i, j, k, 5) - (s(i, j, k, 2) * u + s(i, j, k, 3) * v + s(i, j, k, 4) * w) / 2)
      gas(i, j, k, 1) = u
      gas(i, j, k, 2) = v
      gas(i, j, k, 3) = w
      gas(i, j, k, PRESSURE) = p
      gas(i, j, k, TEMPERATURE) = p * volume
      gas(i, j, k, SOUND) = sqrt(gamma * p * volume)
    end do
  end subroutine

  subroutine stresses(j, k)
    integer, intent(in) :: j, k
    real(dp) :: slope(n, 5, 3), divergence(n), energy(n), stress(n)
    integer :: axis, v, a, b, c
    do axis = 1, 3
      a = unit(1, axis)
      b = unit(2, axis)
      c = unit(3, axis)
      do v = 1, 5
        if (v == PRESSURE) cycle
        slope(:, v, axis) = (8 * (gas(1 + a:n + a, j + b, k + c, v) - gas(1 - a:n - a, j - b, k - c, v)) &
                             - gas(1 + 2 * a:n + 2 * a, j + 2 * b, k + 2 * c, v) &
                             + gas(1 - 2 * a:n - 2 * a, j - 2 * b, k - 2 * c, v)) * (1 / (12 * h))
      end do
    end do
    divergence = slope(:, 1, 1) + slope(:, 2, 2) + slope(:, 3, 3)
    do axis = 1, 3
      energy = mu * gamma / ((gamma - 1) * prandtl) * slope(:, TEMPERATURE, axis)
      do v = 1, 3
        stress = mu * (slope(:, v, axis) + slope(:, axis, v) - 2 / 3.0_dp * unit(v, axis) * divergence)
        viscous(1:n, j, k, 1 + v, axis) = stress
        energy = energy + stress * gas(1:n, j, k, v)
      end do
      viscous(1:n, j, k, 5, axis) = energy
    end do
  end subroutine

  elemental real(dp) function weno(a, b, c, d, e)
    real(dp), value :: a, b, c, d, e
    real(dp) :: left, middle, right, spread, wl, wm, wr
    left = 13 / 12.0_dp * (a - 2 * b + c)**2 + (a - 4 * b + 3 * c)**2 / 4 + 1e-20_dp
    middle = 13 / 12.0_dp * (b - 2 * c + d)**2 + (b - d)**2 / 4 + 1e-20_dp
    right = 13 / 12.0_dp * (c - 2 * d + e)**2 + (3 * c - 4 * d + e)**2 / 4 + 1e-20_dp
    spread = abs(left - right)
    wl = (left + spread) * middle * right
    wm = 6 * (middle + spread) * left * right
    wr = 3 * (right + spread) * left * middle
    weno = (wl * (2 * a - 7 * b + 11 * c) + wm * (5 * c - b + 2 * d) + wr * (2 * c + 5 * d - e)) / (6 * (wl + wm + wr))
  end function

  subroutine faces(s, j, k, axis, first)
    real(dp), intent(in), contiguous :: s(-2:, -2:, -2:, :)
    integer, intent(in) :: j, k, axis, first
    real(dp) :: fastest(first:n), ahead(first:n, -2:3), back(first:n, -2:3), stress(first:n), f, push, carry
    integer :: v, d, i, a, b, c
    fastest = 0
    do d = -2, 3
      a = d * unit(1, axis)
      b = j + d * unit(2, axis)
      c = k + d * unit(3, axis)
      fastest = max(fastest, abs(gas(first + a:n + a, b, c, axis)) + gas(first + a:n + a, b, c, SOUND))
    end do
    do v = 1, 5
      push = merge(1, 0, v == 1 + axis)
      carry = merge(1, 0, v == 5)
      stress = 0
      do d = -2, 3
        a = d * unit(1, axis)
        b = j + d * unit(2, axis)
        c = k + d * unit(3, axis)
        !$omp simd private(f)
        do i = first, n
          f = s(i + a, b, c, v) * gas(i + a, b, c, axis) &
              + gas(i + a, b, c, PRESSURE) * (push + carry * gas(i + a, b, c, axis))
          ahead(i, d) = (f + fastest(i) * s(i + a, b, c, v)) / 2
          back(i, d) = (f - fastest(i) * s(i + a, b, c, v)) / 2
        end do
        if (v == 1 .or. d == -2 .or. d == 3) cycle
        stress = stress + merge(7, -1, d == 0 .or. d == 1) / 12.0_dp * viscous(first + a:n + a, b, c, v, axis)
      end do
      flux(first:n, j, k, v, axis) = weno(ahead(:, -2), ahead(:, -1), ahead(:, 0), ahead(:, 1), ahead(:, 2)) &
                                     + weno(back(:, 3), back(:, 2), back(:, 1), back(:, 0), back(:, -1)) - stress
    end do
  end subroutine

  ! `to` may be `from` or the state, so these are targets.
  subroutine advance(to, keep, from)
    real(dp), target :: to(-2:, -2:, -2:, :), from(-2:, -2:, -2:, :)
    real(dp), intent(in) :: keep
    real(dp) :: row(n)
    integer :: j, k, v
    !$omp parallel do collapse(2) private(row)
    do v = 1, 5
      do k = 1, n
        do j = 1, n
          row = flux(1:n, j, k, v, 1) - flux(0:n - 1, j, k, v, 1) + flux(1:n, j, k, v, 2) - flux(1:n, j - 1, k, v, 2) &
                + flux(1:n, j, k, v, 3) - flux(1:n, j, k - 1, v, 3)
          row = keep * state(1:n, j, k, v) + (1 - keep) * (from(1:n, j, k, v) - dt / h * row)
          to(1:n, j, k, v) = row
        end do
      end do
    end do
  end subroutine

end program
