"""The channel under the name by which the compiled loops import it."""

from symlr.compiled.channel import CompiledChannel

ChannelFamily = CompiledChannel
