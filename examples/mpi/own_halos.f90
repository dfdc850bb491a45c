! A model keeps its own decomposition and halo exchange, and calls weft on each process's slab. Then it lets weft
! split the same field, and compares.
!
!   mpifort $(pkg-config --variable=fortran_source weft) own_halos.f90 $(pkg-config --libs weft-mpi) -o own_halos
!   mpirun -n 4 ./own_halos [heat.lua]
program own_halos
  use, intrinsic :: iso_c_binding, only: c_int, c_ptr
  use, intrinsic :: iso_fortran_env, only: dp => real64, int64, error_unit
  use mpi_f08
  use weft
  implicit none

  interface
    type(c_ptr) function weft_mpi_team(communicator) bind(C, name="weft_mpi_team_f")
      import
      integer(c_int), value :: communicator
    end function
  end interface

  integer, parameter :: nx = 120, rows = 20, steps = 30
  real(dp), parameter :: alpha = 0.2_dp
  real(dp), allocatable, target :: slab(:, :), whole(:, :)
  character(4096) :: script = "heat.lua"
  type(weft_context) :: context
  type(weft_call) :: heat
  type(weft_value) :: split
  integer :: rank, ranks, below, above, step, i, j

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  below = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  above = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)
  whole = reshape([((sin(0.3_dp * i) * cos(0.01_dp * i * j), i = 1, nx), j = 0, rows * ranks + 1)], [nx, rows * ranks + 2])
  slab = whole(:, rank * rows + 1:(rank + 1) * rows + 2)

  if (command_argument_count() > 0) call get_command_argument(1, script)
  call check(weft_open(context))
  call check(weft_load_file(context, script))
  call check(weft_prepare(heat, context, "heat", [weft_field(slab), weft_scalar(alpha), weft_scalar(1)]))

  do step = 1, steps
    call check(weft_run(heat, [weft_field(slab), weft_scalar(alpha), weft_scalar(1)]))
    call MPI_Sendrecv(slab(:, rows + 1), nx, MPI_DOUBLE_PRECISION, above, 0, slab(:, 1), nx, MPI_DOUBLE_PRECISION, &
                      below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Sendrecv(slab(:, 2), nx, MPI_DOUBLE_PRECISION, below, 0, slab(:, rows + 2), nx, MPI_DOUBLE_PRECISION, &
                      above, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  end do

  call check(weft_use_team(weft_mpi_team(MPI_COMM_WORLD%MPI_VAL)))
  call check(weft_split(split, WEFT_F64, shape(whole, int64), [1, ranks], "cpu"))
  call check(weft_copy(split, weft_input(whole)))
  call check(weft_run(heat, [split, weft_scalar(alpha), weft_scalar(steps)]))
  call check(weft_copy(weft_field(whole), split))
  if (any(abs(slab - whole(:, rank * rows + 1:(rank + 1) * rows + 2)) > 0)) error stop "the two ways differ"
  if (rank == 0) print "(a, i0, a)", "own halos and weft's agree on ", ranks, " processes"

  call weft_free(split)
  call weft_release(heat)
  call weft_close(context)
  call MPI_Finalize()

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status == WEFT_OK) return
    write (error_unit, "(a)") weft_message()
    error stop 1
  end subroutine

end program
