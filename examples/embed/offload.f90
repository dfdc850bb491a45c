! A program that keeps its array on the GPU with OpenACC or OpenMP puts a weft kernel between two loops of its own.
!
!   gfortran -fopenacc $(pkg-config --variable=fortran_source weft) offload.f90 $(pkg-config --libs weft) && ./a.out
!
! Or use -fopenmp. For GCC to offload at all, it needs its nvptx compiler: gcc-offload-nvptx on Debian.
program offload
  use, intrinsic :: iso_c_binding
  use weft
  implicit none

  integer, parameter :: nx = 300, ny = 200, steps = 40, skipped = 77
  real(c_double), parameter :: alpha = 0.2d0, pi = acos(-1d0)
  real(c_double), target :: u(nx, ny)
  real(c_double) :: decay, worst
  type(weft_context) :: context
  type(weft_call) :: heat
  type(weft_value) :: arguments(3), on_host
  integer :: i, j

  on_host = weft_field(u)
  !$acc enter data create(u)
  !$omp target enter data map(alloc: u)

  !$acc host_data use_device(u)
  !$omp target data use_device_addr(u)
  arguments = [weft_on("cuda", weft_field(u)), weft_scalar(alpha), weft_scalar(steps)]
  !$omp end target data
  !$acc end host_data
  if (c_associated(arguments(1)%data, on_host%data)) then
    print "(a)", "offload: the array did not go to a GPU"
    stop skipped, quiet=.true.
  end if

  !$acc parallel loop collapse(2) present(u)
  !$omp target teams distribute parallel do collapse(2)
  do j = 1, ny
    do i = 1, nx
      u(i, j) = sin(30 * pi * (i - 1) / (nx - 1)) * sin(10 * pi * (j - 1) / (ny - 1))
    end do
  end do

  call check(weft_open(context))
  call check(weft_load_file(context, "heat.lua"))
  call check(weft_prepare(heat, context, "heat", arguments))
  call check(weft_run(heat, arguments))
  call check(weft_wait()) ! the directives have streams of their own

  ! Such a wave keeps its shape, and loses the same share in every step.
  decay = (1 - 4 * alpha * (sin(15 * pi / (nx - 1))**2 + sin(5 * pi / (ny - 1))**2))**steps
  worst = 0
  !$acc parallel loop collapse(2) present(u) reduction(max: worst)
  !$omp target teams distribute parallel do collapse(2) reduction(max: worst) map(tofrom: worst)
  do j = 1, ny
    do i = 1, nx
      worst = max(worst, abs(u(i, j) - decay * sin(30 * pi * (i - 1) / (nx - 1)) * sin(10 * pi * (j - 1) / (ny - 1))))
    end do
  end do
  print "(a, f6.4, a, es8.2)", "offload: the wave fell to ", decay, ", with an error of ", worst
  if (.not. worst < 1d-12) error stop

  call weft_release(heat)
  call weft_close(context)

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status /= WEFT_OK) error stop weft_message()
  end subroutine

end program
