"""The floor for the app's figures: four bordered lists, and nothing behind them."""

from textual.app import App
from textual.containers import Horizontal
from textual.widgets import OptionList


class BareApp(App):
    CSS = "OptionList { width: 1fr; height: 1fr; max-height: 100%; }"

    def compose(self):
        with Horizontal():
            for _ in range(4):
                yield OptionList(*(f"bare row {number} with a few more words" for number in range(200)))


if __name__ == "__main__":
    BareApp().run()
