"""Decodes HTTP/2 header blocks, with the toolchain's nghttp2."""

import ctypes
import sys
import urllib.parse

_library = ctypes.CDLL(f"{sys.prefix}/lib/libnghttp2.so")
_FINAL, _EMIT = 1, 2


class _Field(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_void_p),
        ("value", ctypes.c_void_p),
        ("name_size", ctypes.c_size_t),
        ("value_size", ctypes.c_size_t),
        ("flags", ctypes.c_uint8),
    )


class Decoder:
    """Give it every block of one connection, in order."""

    def __init__(self) -> None:
        self._inflater = ctypes.c_void_p()
        assert _library.nghttp2_hd_inflate_new(ctypes.byref(self._inflater)) == 0

    def __del__(self) -> None:
        _library.nghttp2_hd_inflate_del(self._inflater)

    def decode(self, block: bytes) -> dict[str, str]:
        """Values are percent-decoded, as gRPC's messages need."""
        headers = {}
        field, flags = _Field(), ctypes.c_int()
        while not flags.value & _FINAL:
            outputs = ctypes.byref(field), ctypes.byref(flags)
            size = ctypes.c_size_t(len(block))
            used = _library.nghttp2_hd_inflate_hd3(self._inflater, *outputs, block, size, 1)
            assert used >= 0, "the block is malformed"
            if flags.value & _EMIT:
                value = urllib.parse.unquote(ctypes.string_at(field.value, field.value_size))
                headers[ctypes.string_at(field.name, field.name_size).decode()] = value
            block = block[used:]
        _library.nghttp2_hd_inflate_end_headers(self._inflater)
        return headers
