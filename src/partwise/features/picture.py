"""An image that can be redrawn in any view without aliasing."""

import cv2
import numpy as np

from partwise.data.transforms import View

# Whole images are spread over the cores, so OpenCV's own threads would only compete.
cv2.setNumThreads(1)


class Picture:
    """uint8 pixels, grey or RGB, with halved copies made as views need them."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.size = pixels.shape[1], pixels.shape[0]
        self._halvings = {0: pixels}

    def draw(self, view: View) -> np.ndarray:
        """The view's pixels. Beyond the image, its border is repeated."""
        level = self._level(view.zoom)
        while level not in self._halvings:
            coarsest = max(self._halvings)
            self._halvings[coarsest + 1] = cv2.pyrDown(self._halvings[coarsest])
        # Pixel i of a halved copy is centred on pixel 2i of the one before.
        matrix = np.column_stack([view.linear * 2**level, view.shift])
        return cv2.warpAffine(
            self._halvings[level], matrix, view.size, borderMode=cv2.BORDER_REPLICATE
        )

    def forget_detail(self, zoom: float) -> None:
        """Free the copies that are sharper than views of up to ``zoom`` need."""
        self.draw(View(np.eye(2) * zoom, np.zeros(2), (1, 1)))
        level = self._level(zoom)
        self._halvings = {key: copy for key, copy in self._halvings.items() if key >= level}

    @property
    def nbytes(self) -> int:
        return sum(copy.nbytes for copy in self._halvings.values())

    def _level(self, zoom: float) -> int:
        """The coarsest copy that the view enlarges by at most a fifth."""
        return max(int(np.log2(1.2 / zoom)), min(self._halvings))
