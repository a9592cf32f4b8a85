"""Colours that stay apart for colour-blind users: after Okabe and Ito's set and Paul Tol's."""

Color = tuple[int, int, int]

ORANGE, SKY = (230, 159, 0), (86, 180, 233)
SELECTION: Color = (255, 225, 60)
CHOSEN_FRAME = SKY
MISSED: Color = (255, 120, 20)
TRUE: Color = (0, 200, 150)
PREDICTED: Color = (240, 110, 40)
EARLIER: Color = (204, 121, 167)

_DISTINCT: tuple[Color, ...] = (
    ORANGE,
    (204, 121, 167),
    (0, 178, 130),
    SKY,
    (213, 94, 0),
    (70, 140, 210),
    (221, 204, 119),
    (190, 100, 175),
    (68, 170, 153),
    (153, 153, 51),
    (204, 102, 119),
    (136, 204, 238),
)


def distinct_color(number: int) -> Color:
    """The colour of the n-th phrase or object."""
    return _DISTINCT[number % len(_DISTINCT)]
