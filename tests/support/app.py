"""Drives the app through Pilot, as a person would."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.events import Paste

from lcm_tui.agent.options import ChatOptions
from lcm_tui.ui.app import LcmApp

WIDE, NARROW = (160, 45), (80, 24)
_PATIENCE_SECONDS = 60


class Person:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def screen(self):
        return self.app.screen

    @property
    def scene(self):
        return self.screen.state.scene

    async def press(self, *keys):
        """Each key is given time to take effect, short of an agent's turn or playback."""
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text):
        self.app.post_message(Paste(text))
        await self.pilot.pause(0.01)
        await self.settle()

    async def say(self, text):
        await self.type(text)
        await self.press("enter")

    async def until_the_turn_ends(self):
        await self.until(lambda: not self.screen.chat.is_working)
        await self.settle()

    async def settle(self):
        await self.until(lambda: not any(worker.group == "default" for worker in self.app.workers))
        await self.pilot.pause(0)

    async def until(self, condition):
        """A screen that was just pushed has no widgets yet, so the condition waits for them."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (all(screen.is_mounted for screen in self.app.screen_stack) and condition()):
            assert time.monotonic() < deadline, f"It never happened. The screen:\n{self.sees()}"
            await asyncio.sleep(0.01)

    async def until_still(self):
        """Until another look at the session, a layout and a frame change nothing."""
        seen = None
        while seen != (seen := self.screen._compositor.render_strips()):
            self.screen.state.poll()
            await self.pilot.pause()
            await self.settle()

    async def click_on(self, text, selector, hover=False):
        region = self.screen.query_one(selector).region
        strips = self.screen._compositor.render_strips()[region.y : region.bottom]
        lines = [strip.crop(region.x, region.right).text for strip in strips]
        y = next(y for y, line in enumerate(lines) if text in line)
        await (self.pilot.hover if hover else self.pilot.click)(selector, offset=(lines[y].index(text), y))
        await self.settle()

    async def until_seeing(self, text, selector=None):
        await self.until(lambda: text in self.sees(selector))

    def sees(self, selector=None):
        """The text on the screen, or in one widget, with wrapped lines joined."""
        strips = self.screen._compositor.render_strips()
        if selector:
            region = self.screen.query_one(selector).region
            strips = [strip.crop(region.x, region.right) for strip in strips[region.y : region.bottom]]
        return " ".join(" ".join(strip.text for strip in strips).replace("▐", "").split())

    @property
    def toasts(self):
        return " | ".join(f"{toast.title} {toast.message}" for toast in self.app._notifications)


@asynccontextmanager
async def using(store, start, size=WIDE, **options):
    """`start` is given the app's Navigator."""
    async with LcmApp(store, ChatOptions(**options), start).run_test(size=size) as pilot:
        person = Person(pilot)
        await pilot.pause(0)
        await person.settle()
        yield person
    for fault in person.app.faults.values():
        raise fault
    assert person.app.failure is None


def viewing(session, size=WIDE, **options):
    return using(session.store, lambda navigator: navigator.open(session.ledger), size, **options)


def chatting(store, folder, **options):
    return using(store, lambda navigator: navigator.new_chat(), folder=folder, **options)
