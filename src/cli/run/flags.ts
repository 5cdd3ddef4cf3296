import { type Command, Option } from 'commander';
import { LIVE_ALGORITHMS, type LiveAlgorithm } from '../../coordinator/placement/strategy.js';
import { nameSchema } from '../../api/options.js';
import { filterProblem } from '../../formats/topics.js';
import { addBrokerFlags, type BrokerFlags } from '../broker-flags.js';
import { addClusterFlags, type ClusterFlags } from '../cluster-flags.js';
import { keyFileOption, type KeyFlags } from '../key-flags.js';
import {
  checkedBy,
  dataDirOption,
  integerIn,
  jsonOption,
  logFormatOption,
  numberIn,
  repeatable,
} from '../flags.js';

/** The flags that `run` shares with `deploy`. */
export interface TopologyFlags {
  simulate?: boolean;
  rate?: number;
  topic?: string;
  fresh?: boolean;
  discard?: string[];
  selection: 'mmkp' | 'fastest';
  algorithm: LiveAlgorithm;
  placement?: string;
  replan: boolean;
}

/** The flags that `run` shares with `serve`. */
export interface ServerFlags extends BrokerFlags, ClusterFlags, KeyFlags {
  checkpoints?: string;
  port?: number;
  host: string;
  http?: number;
  httpHost: string;
  json?: boolean;
  logFormat: 'text' | 'json';
}

export interface RunFlags extends TopologyFlags, ServerFlags {
  watch?: boolean;
  withdraw?: boolean;
  duration?: number;
  report?: string;
  saveProblem?: string;
}

const port = integerIn(0, 65_535);
const stepName = checkedBy((name) =>
  nameSchema.safeParse(name).success ? undefined : 'Give the name of one step',
);

export function addRunFlags(command: Command): Command {
  command
    .optionsGroup('The run:')
    .option('--duration <s>', 'stop this many seconds after it is ready', numberIn(0, 2_000_000))
    .option('--report <file>', 'write the status there on exit')
    .option('--save-problem <file>', 'write the measured placement problem there on exit, for `plan`')
    .option('--watch', 'deploy the topology again each time that it is saved')
    .addOption(
      new Option('--withdraw', 'on stopping, take the topology off the remote nodes').conflicts('watch'),
    );
  return addServerFlags(addTopologyFlags(command));
}

export function addTopologyFlags(command: Command): Command {
  command
    .optionsGroup('Input and state:')
    .option('--simulate', 'run on simulated sensors, apart from live data')
    .option('--rate <n>', 'simulated messages a second', numberIn(0.001, 1_000_000))
    .option(
      '--topic <filter>',
      "read this in place of the topology's own input topic",
      checkedBy(filterProblem),
    )
    .option('--fresh', "discard the topology's logs and checkpoints, and start anew")
    .option(
      '--discard <step>',
      'delete what a changed topology leaves behind of this step; repeatable',
      repeatable(stepName),
    );
  return addPlacementFlags(command);
}

export function addPlacementFlags(command: Command): Command {
  const selection = new Option('--selection <policy>', 'how each node chooses among implementations');
  return command
    .optionsGroup('Placement:')
    .addOption(
      new Option('--algorithm <name>', 'DAG*, or a baseline').choices(LIVE_ALGORITHMS).default('dagstar'),
    )
    .option('--placement <file>', 'a node for some tasks or steps, as JSON; an edit moves them')
    .option('--no-replan', 'move a task only when its node is lost')
    .addOption(selection.choices(['mmkp', 'fastest']).default('mmkp'));
}

export function addServerFlags(command: Command): Command {
  command
    .optionsGroup('Data and output:')
    .addOption(dataDirOption())
    .option(
      '--checkpoints <url>',
      'keep checkpoints and versions in this folder, s3:// bucket or postgres:// database',
    )
    .addOption(jsonOption())
    .addOption(logFormatOption());
  addClusterFlags(command.optionsGroup('Nodes:')).addOption(keyFileOption());
  return addClusterBrokerFlags(command.optionsGroup('Broker and dashboard:'), '1883')
    .option('--http <n>', 'the port of the dashboard (default: 8080)', port)
    .option(
      '--http-host <address>',
      'where the dashboard listens; beyond loopback it needs a login',
      '127.0.0.1',
    );
}

/** The flags of an outside broker, and those of the embedded one. */
export function addClusterBrokerFlags(command: Command, defaultPort: string): Command {
  return addBrokerFlags(command)
    .addOption(
      new Option('--port <n>', `the port of the embedded broker (default: ${defaultPort})`)
        .argParser(port)
        .conflicts('broker'),
    )
    .option(
      '--host <address>',
      'where the embedded broker listens; beyond loopback it needs a login',
      '127.0.0.1',
    );
}
