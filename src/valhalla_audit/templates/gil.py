"""Who gives up Python's global interpreter lock, who takes it, and who needs it."""

from msgspec import Struct


class GilRules(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[gil]` table. A name in the first three lists is a function, a macro, or a class that is a scope guard.

    releases    gives the lock up
    acquires    takes it
    restores    takes it back, if the same function gave it up
    tests       functions that tell whether it is held
    needs       patterns of the functions that need it; one that no template lists by name is only a guess
    exempt      patterns of those among them that do not
    threads     functions and classes that run what they are given on a new thread, which starts without it
    namespaces  those of the binding libraries
    objects     their classes that hold a reference, and so need it to be made, copied or destroyed
    calls       their functions, and the methods of those classes, that need it
    """

    releases: tuple[str, ...] = ()
    acquires: tuple[str, ...] = ()
    restores: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    exempt: tuple[str, ...] = ()
    threads: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
