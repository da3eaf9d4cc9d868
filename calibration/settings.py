"""The printed board."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from hardware.settings import Record


class Board(Record):
    """A ChArUco board. Whether it is inverted, or has OpenCV's legacy layout, is seen in the pictures."""

    columns: int = Field(ge=3, le=30)
    rows: int = Field(ge=3, le=30)
    square_m: float = Field(ge=0.005, le=0.3)
    marker_m: PositiveFloat
    dictionary: str = Field(pattern=r"^DICT_([4-7])X[4-7]_(50|100|250|1000)$")
    thickness_m: NonNegativeFloat

    @model_validator(mode="after")
    def _markers_fit(self) -> Self:
        if self.marker_m >= self.square_m:
            raise ValueError("marker_m must be below square_m")
        size, count = self.dictionary.split("_")[1:]
        if size[0] != size[2] or self.columns * self.rows // 2 > int(count):
            raise ValueError(f"{self.dictionary} has no markers for {self.columns} × {self.rows} squares")
        return self
