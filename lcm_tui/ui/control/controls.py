"""The controllers of one screen, which every key reaches its action through."""

from lcm_tui.ui.control.chat import Chat
from lcm_tui.ui.control.finder import Finder, Notes, Reviewer, Sharing
from lcm_tui.ui.control.player import Player
from lcm_tui.ui.control.sessions import Sessions
from lcm_tui.ui.control.settings import Settings
from lcm_tui.ui.control.steering import Steering
from lcm_tui.ui.control.watcher import Watcher
from lcm_tui.ui.screens.stage import Stage


class Controls:
    def __init__(self, screen: Stage) -> None:
        self.screen = screen
        self.player = Player(screen)
        self.chat = Chat(screen)
        self.reviewer = Reviewer(screen)
        self.watcher = Watcher(screen)
        self.finder = Finder(screen, self.chat)
        self.sharing = Sharing(screen)
        self.notes = Notes(screen)
        self.steering = Steering(screen)
        self.sessions = Sessions(screen)
        self.settings = Settings(screen, self.chat)
