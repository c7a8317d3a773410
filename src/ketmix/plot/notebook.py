"""A plot that needs no pyplot."""

import io

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A notebook shows it even if pyplot, which registers the usual display, was never imported."""

    def _repr_png_(self, dpi: int = 100) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=dpi)
        return image.getvalue()
