// The table of subcommands, in the order in which the help lists them. Each is defined in the file
// of its name in commands/, and flag_set.h has an example.

#ifndef PROFCTL_CLIENT_CLI_COMMANDS_H_
#define PROFCTL_CLIENT_CLI_COMMANDS_H_

#include "client/cli/flag_set.h"

namespace profctl::cli {

Runner DefineCapture(FlagSet& set);
Runner DefineDiagnose(FlagSet& set);
Runner DefineStatus(FlagSet& set);
Runner DefineSummary(FlagSet& set);
Runner DefineExport(FlagSet& set);
Runner DefineReport(FlagSet& set);
Runner DefineDiff(FlagSet& set);
Runner DefineCheck(FlagSet& set);
Runner DefineStart(FlagSet& set);
Runner DefineStop(FlagSet& set);
Runner DefineDump(FlagSet& set);
Runner DefineSnapshot(FlagSet& set);
Runner DefineWatch(FlagSet& set);
Runner DefineImport(FlagSet& set);
Runner DefineRun(FlagSet& set);
Runner DefineCompletion(FlagSet& set);

inline constexpr Command kCommands[] = {
    {"capture", "Record workers into one file, and summarise it", DefineCapture},
    {"diagnose", "Say at once why a job is slow, from its last steps", DefineDiagnose},
    {"status", "List workers, and how far each has come", DefineStatus},
    {"summary", "Show a capture's workers, step times and ops", DefineSummary},
    {"export", "Convert a capture for other tools", DefineExport},
    {"report", "Write a capture's findings as one HTML page", DefineReport},
    {"diff", "Show what changed per step between runs", DefineDiff},
    {"check", "Exit with 4 if a run is slower than it may be", DefineCheck},
    {"start", "Have workers record until they are stopped", DefineStart},
    {"stop", "Stop what start began, and keep it for dump", DefineStop},
    {"dump", "Fetch what start began into one file, and summarise it", DefineDump},
    {"snapshot", "Fetch workers' recent past and their threads' stacks, and look for a hang",
     DefineSnapshot},
    {"watch", "Follow a job live, take snapshots, serve metrics and raise alerts", DefineWatch},
    {"import", "Merge files into one capture, and summarise it", DefineImport},
    {"run", "Run a program with the agent loaded into it", DefineRun},
    {"completion", "Print a shell's completion script", DefineCompletion},
};

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_COMMANDS_H_
