"""Certificates for the tests, made by the toolchain's openssl."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

OPENSSL = Path(sys.executable).with_name("openssl")
PAST = ("-not_before", "20200101000000Z", "-not_after", "20200102000000Z")


def openssl(*words: object) -> None:
    subprocess.run([OPENSSL, *map(str, words)], check=True, capture_output=True)


@dataclass
class Pair:
    cert: Path
    key: Path

    @property
    def env(self) -> dict[str, str]:
        return {"PROFCTL_TLS_CERT": str(self.cert), "PROFCTL_TLS_KEY": str(self.key)}


def _make(folder: Path, name: str, *words: object) -> Pair:
    pair = Pair(folder / f"{name}.crt", folder / f"{name}.key")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", pair.key]
    openssl("req", "-x509", *key, "-subj", f"/CN={name}", "-out", pair.cert, *words)
    return pair


class Authority:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name
        self.own = _make(folder, name)
        self.env = {"PROFCTL_TLS_CA": str(self.own.cert)}
        self.worker = self.issue("worker", "serverAuth")
        self.client = self.issue("client", "clientAuth")

    def issue(self, name: str, use: str, *words: str, names: str = "IP:127.0.0.1") -> Pair:
        extensions = ["basicConstraints=CA:FALSE", f"extendedKeyUsage={use}"]
        extensions.append(f"subjectAltName={names}")
        flags = [word for each in extensions for word in ("-addext", each)]
        signer = ["-CA", self.own.cert, "-CAkey", self.own.key]
        return _make(self.folder, f"{self.name}-{name}", *signer, *flags, *words)
