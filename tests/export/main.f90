! Calls two of the kernels exported from kernels.lua.
program main
  use heat_kernel
  use pi_kernel
  implicit none
  real(c_double) :: u(1, 3, 3) = 0, pi = 0

  u(1, 2, 2) = 1
  if (heat_run(u, [3_c_int64_t, 3_c_int64_t, 1_c_int64_t], 0.125_c_double, 2_c_int64_t) /= 0) error stop
  if (pi_run(100000_c_int64_t, pi) /= 0) error stop
  if (heat_text(1) /= "not enough memory") error stop
  print '(f4.2, 1x, f10.8)', u(1, 2, 2), pi
end program
