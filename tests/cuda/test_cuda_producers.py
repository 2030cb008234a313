"""Arrays of producers that name no stream. The mock has not yet run their upload."""

MOCKS = """
        from types import SimpleNamespace

        class MockOfDlpack:
            '''numpy makes the capsule, from an array at the device's address.'''

            def __init__(self, values, is_read_only=False):
                self.array, self.is_read_only = cupy.asarray(values.T).transpose(), is_read_only
                self.get = self.array.get

            def __dlpack_device__(self):
                return 2, 0

            def __dlpack__(self, stream, **options):
                assert stream == 1
                self.array.synchronize()
                fields = self.array.__cuda_array_interface__
                fields["data"] = fields["data"][0], self.is_read_only
                return np.asarray(SimpleNamespace(__array_interface__=fields)).__dlpack__(**options)

        class MockOfOldDlpack(MockOfDlpack):
            def __dlpack__(self, stream):
                return super().__dlpack__(stream)

        class MockOfTorch(MockOfDlpack):
            @property
            def __cuda_array_interface__(self):
                return {**self.array.__cuda_array_interface__, "stream": None}

        class MockOfTorchElsewhere(MockOfTorch):
            def __dlpack__(self, **options):
                raise BufferError("it is on another device than the current one")

        class MockOfInterface:
            def __init__(self, values):
                array = cupy.asarray(values)
                self.__cuda_array_interface__, self.get = array.__cuda_array_interface__, array.get
                del self.__cuda_array_interface__["stream"]
"""


def test_pending_work_is_waited_for_by_the_producers_means_or_else_in_the_whole_context(cuda):
    code = """
        for producer in MockOfDlpack, MockOfOldDlpack, MockOfTorch:
            for dtype in "f4", "f2", "u2", "i8":
                compare(waves((30, 50), dtype), (16, 20), place=producer)
        assert cupy.count("cuCtxSynchronize") == 0
        for producer in MockOfTorchElsewhere, MockOfInterface:
            compare(waves((30, 50)), (16, 20), place=producer)
        assert cupy.count("cuCtxSynchronize") == 4
    """
    cuda.python(MOCKS + code)


def test_what_dlpack_cannot_carry_is_refused(cuda):
    code = """
        import ctypes
        data = waves((30, 50))
        dset = create(data, data.shape, data=data, maxshape=(None, 50))
        fails("writable", h5zwasm.read, dset, out=MockOfDlpack(data, is_read_only=True))
        with h5zwasm.Writer(dset) as writer:
            fails("arrays on the host", writer.append, MockOfDlpack(data))

        class MockOfBfloat(MockOfOldDlpack):
            def __dlpack__(self, stream):
                capsule, pointer = super().__dlpack__(stream), ctypes.pythonapi.PyCapsule_GetPointer
                pointer.restype = ctypes.c_void_p
                ctypes.memset(pointer(ctypes.py_object(capsule), b"dltensor") + 20, 4, 1)
                return capsule

        fails("bfloat16", h5zwasm.write, dset, MockOfBfloat(data.astype("f2")))
    """
    cuda.python(MOCKS + code)


def test_a_capturing_stream_is_refused_and_costs_nothing(cuda):
    cuda.python("""
        data = waves((30, 50))
        dset, source = create(data, data.shape), cupy.asarray(data)
        cupy.driver.mock_capture(source.stream, 1)
        with granted("all,require"):
            fails("capturing a graph", h5zwasm.write, dset, source)
        compare(data, data.shape)
    """)
