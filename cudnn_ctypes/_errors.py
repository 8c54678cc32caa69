"""The exceptions of the package."""


class Error(Exception):
    """The base of every exception that this package raises."""


class ArgumentError(Error, ValueError):
    """An argument has a value that cannot be used."""


class ArgumentTypeError(Error, TypeError):
    """An argument has the wrong type or dtype."""


class UnsupportedError(ArgumentError):
    """The request makes sense, but cuDNN cannot carry it out, or not safely."""


class MachineLimitError(UnsupportedError):
    """This GPU or installation lacks something that the request needs."""


class ClosedError(Error, ValueError):
    """An object was used after `close`."""


class LibraryError(Error):
    """libcudnn 9 is missing, or its installation is broken."""


class LibraryNotFoundError(LibraryError):
    """No libcudnn 9 was found."""


class DeviceError(Error):
    """The CUDA driver reported a failure, or cannot be used in this process."""


class NoDeviceError(DeviceError):
    """There is no NVIDIA driver, or it shows no GPU."""


class StatusError(Error):
    """A cuDNN function returned a status other than success."""

    def __init__(self, function: str, status: int, status_name: str, detail: str) -> None:
        super().__init__(function, status, status_name, detail)
        self.function = function
        self.status = status
        self.status_name = status_name
        self.detail = detail

    def __str__(self) -> str:
        summary = f"{self.function} returned {self.status_name}"
        return f"{summary}: {self.detail}" if self.detail else summary
