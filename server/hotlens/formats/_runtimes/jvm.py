"""HotSpot tells a JVMTI agent of each compiled method, and ours writes that to a jitdump."""

import re

from hotlens.formats._runtimes.contract import Named, Setting

#: As its own perf map spells a method: ``double demo.Hot.dot(double[], double[])``.
_MAPPED_METHOD = re.compile(r"[\w.$\[\]/]+ [\w$]+(?:[./][\w$<>]+)+\([^()]*\)")
#: DumpPerfMapAtExit came with Java 17.
_WITHOUT_AGENT = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
)


def switches(setting: Setting) -> dict[str, str]:
    agent = f'"-agentpath:{setting.jvm_agent}={setting.folder}"'
    options = f"-XX:+PreserveFramePointer {agent if setting.jvm_agent else _WITHOUT_AGENT}"
    return setting.before_own("JAVA_TOOL_OPTIONS", options)


def named(name: str) -> Named | None:
    if name == "Interpreter":
        return Named(
            name,
            missing="the JVM's interpreter does not say which method it runs",
            remedy="run for longer, or have every method compiled with `java -Xcomp`",
        )
    if _MAPPED_METHOD.fullmatch(name):
        return Named(
            name,
            missing="the JVM's perf map has no lines and no code",
            remedy="they come from an agent that Hotlens adds when it records, which needs a C "
            "compiler and a JDK (Debian: `apt install gcc default-jdk-headless`)",
        )
    return None
