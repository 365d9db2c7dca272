"""Users' names in plots, in whatever script: matplotlib's own font has no Chinese or Japanese."""

from matplotlib import font_manager, text
from matplotlib.figure import Figure

from dabo.errors import warn


def choose_fonts(figure: Figure) -> None:
    """Give each text installed fonts for its characters. Those that none has become escapes."""
    for label in figure.findobj(text.Text):
        missing = _lacking(font_manager.findfont(label.get_fontproperties()), label.get_text())
        for path in sorted(font_manager.findSystemFonts()) if missing else []:
            if (still := _lacking(path, missing)) != missing:
                font_manager.fontManager.addfont(path)  # its list may be older than the font
                label.set_fontfamily(
                    [*label.get_fontfamily(), font_manager.get_font(path).family_name]
                )
                missing = still
        if missing:
            warn(
                f"no installed font has {missing!r}, so the plot gives codes: install Noto Sans CJK"
            )
            label.set_text(label.get_text().translate({ord(c): ascii(c)[1:-1] for c in missing}))


def _lacking(font: str, characters: str) -> str:
    try:
        glyph = font_manager.get_font(font).get_char_index
    except (OSError, RuntimeError):  # damaged, or only bitmaps
        return characters
    return "".join(each for each in characters if not each.isascii() and not glyph(ord(each)))
