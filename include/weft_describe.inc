  ! The body of weft.f90's input_* functions, which differ only in the type of `cells`.
  ! A stride is the distance between the addresses of two neighbours, so no compiler's descriptor is read.
  integer(c_int64_t) :: first(WEFT_MAX_RANK), next(WEFT_MAX_RANK)
  integer :: k

  array = weft_value(type=cell_type, rank=rank(cells))
  if (array%rank < 1 .or. array%rank > WEFT_MAX_RANK) return
  do k = 1, array%rank
    first(k) = lbound(cells, k, c_int64_t)
    array%extent(k) = size(cells, k, c_int64_t)
  end do
  if (any(array%extent(:array%rank) <= 0)) return
  array%data = cell(first)
  do k = 1, array%rank
    next = first
    next(k) = min(first(k) + 1, first(k) + array%extent(k) - 1)
    array%stride(k) = (transfer(cell(next), 0_c_intptr_t) - transfer(array%data, 0_c_intptr_t)) / (storage_size(cells) / 8)
  end do
contains
  type(c_ptr) function cell(i)
    integer(c_int64_t), intent(in) :: i(WEFT_MAX_RANK)
    cell = c_null_ptr
    select rank (cells)
    rank (1)
      cell = c_loc(cells(i(1)))
    rank (2)
      cell = c_loc(cells(i(1), i(2)))
    rank (3)
      cell = c_loc(cells(i(1), i(2), i(3)))
    rank (4)
      cell = c_loc(cells(i(1), i(2), i(3), i(4)))
    rank (5)
      cell = c_loc(cells(i(1), i(2), i(3), i(4), i(5)))
    rank (6)
      cell = c_loc(cells(i(1), i(2), i(3), i(4), i(5), i(6)))
    rank (7)
      cell = c_loc(cells(i(1), i(2), i(3), i(4), i(5), i(6), i(7)))
    rank (8)
      cell = c_loc(cells(i(1), i(2), i(3), i(4), i(5), i(6), i(7), i(8)))
    end select
  end function
