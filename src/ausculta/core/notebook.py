"""HTML display of results in notebooks. Result classes cannot import `report`, so it registers their renderers."""

import functools


@functools.singledispatch
def render_notebook_html(result: object) -> str | None:
    """Return the HTML view of `result`, or None to make the notebook fall back to `repr`."""
    return None


class HtmlReprMixin:
    """Implements IPython's `_repr_html_` with `render_notebook_html`."""

    def _repr_html_(self) -> str | None:
        return render_notebook_html(self)
