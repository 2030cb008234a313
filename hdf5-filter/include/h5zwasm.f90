! The Fortran module of h5zwasm. Compile it with your program, and link with -lh5zwasm.
!
! `status` is 0 on success. Otherwise it is negative, and h5zwasm_last_error() names the cause.
module h5zwasm
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: h5zwasm_set_filter, h5zwasm_set_resource, h5zwasm_last_error
  public :: h5zwasm_group_begin, h5zwasm_serve, h5zwasm_group_end

  ! By its address the library finds the HDF5 that this program links.
  integer(c_int), target, save :: here = 1

  interface
    integer(c_int) function c_set_filter(hdf5, list, spec) bind(c, name="h5zwasm_set_filter_in")
      import
      type(c_ptr), value :: hdf5
      integer(c_int64_t), value :: list
      character(kind=c_char), intent(in) :: spec(*)
    end function

    integer(c_int) function c_set_resource(spec, key, text) bind(c, name="h5zwasm_set_resource")
      import
      type(c_ptr), value :: spec
      character(kind=c_char), intent(in) :: key(*), text(*)
    end function

    integer(c_int) function c_group_begin(comm, is_leader) bind(c, name="h5zwasm_group_begin_f")
      import
      integer(c_int), value :: comm
      integer(c_int), intent(inout) :: is_leader
    end function

    integer(c_int) function c_serve() bind(c, name="h5zwasm_serve")
      import
    end function

    integer(c_int) function c_group_end(hdf5) bind(c, name="h5zwasm_group_end_in")
      import
      type(c_ptr), value :: hdf5
    end function

    type(c_ptr) function c_last_error() bind(c, name="h5zwasm_last_error")
      import
    end function

    integer(c_size_t) function c_length(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! Puts a spec on a dataset creation list, which is an integer(hid_t).
  subroutine h5zwasm_set_filter(list, spec, status)
    integer(c_int64_t), intent(in) :: list
    character(*), intent(in) :: spec
    integer, intent(out) :: status
    status = c_set_filter(c_loc(here), list, trim(spec)//c_null_char)
  end subroutine

  ! Sets a count, or for "distributed:mpi_comm" a communicator. With `spec`, for that pipeline alone.
  subroutine h5zwasm_set_resource(key, number, status, spec)
    character(*), intent(in) :: key
    integer, intent(in) :: number
    integer, intent(out) :: status
    character(*), intent(in), optional :: spec
    character(kind=c_char), allocatable, target :: letters(:)
    character(24) :: text
    type(c_ptr) :: which

    which = c_null_ptr
    if (present(spec)) then
      letters = transfer(trim(spec)//c_null_char, [c_null_char])
      which = c_loc(letters)
    end if
    write (text, "(i0)") number
    status = c_set_resource(which, trim(key)//c_null_char, trim(text)//c_null_char)
  end subroutine

  ! These three are as in h5zwasm_mpi.h. With mpi_f08, pass comm%MPI_VAL.
  subroutine h5zwasm_group_begin(comm, is_leader, status)
    integer, intent(in) :: comm
    logical, intent(out) :: is_leader
    integer, intent(out) :: status
    integer(c_int) :: flag

    flag = 0
    status = c_group_begin(int(comm, c_int), flag)
    is_leader = flag /= 0
  end subroutine

  subroutine h5zwasm_serve(status)
    integer, intent(out) :: status
    status = c_serve()
  end subroutine

  subroutine h5zwasm_group_end(status)
    integer, intent(out) :: status
    status = c_group_end(c_loc(here))
  end subroutine

  function h5zwasm_last_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)

    call c_f_pointer(c_last_error(), letters, [c_length(c_last_error())])
    allocate (character(size(letters)) :: message)
    message = transfer(letters, message)
  end function
end module
