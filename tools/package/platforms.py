"""The platforms that have packages, and the names of their files."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    name: str
    triple: str
    wheel_tag: str

    @property
    def system(self) -> str:
        return self.name.partition("-")[0]

    @property
    def command(self) -> str:
        return "h5zwasm.exe" if self.system == "windows" else "h5zwasm"

    def library(self, stem: str) -> str:
        patterns = {"linux": "lib{}.so", "macos": "lib{}.dylib", "windows": "{}.dll"}
        return patterns[self.system].format(stem)


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("linux-x86_64", "x86_64-unknown-linux-gnu", "manylinux_2_28_x86_64"),
        Platform("linux-aarch64", "aarch64-unknown-linux-gnu", "manylinux_2_28_aarch64"),
        Platform("windows-x86_64", "x86_64-pc-windows-gnu", "win_amd64"),
        Platform("macos-arm64", "aarch64-apple-darwin", "macosx_11_0_arm64"),
        Platform("macos-x86_64", "x86_64-apple-darwin", "macosx_11_0_x86_64"),
    )
}
