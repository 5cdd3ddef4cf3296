import type { Command } from 'commander';
import { UsageError } from '../../platform/errors.js';
import { stderrLogger } from '../../platform/logger.js';
import type { Profiles } from '../../selection/profile.js';
import { type ProfileOptions, profileTopology } from '../../tools/profile.js';
import { dataDirOption, jsonOption } from '../flags.js';
import { aligned } from '../format.js';
import { printJson } from '../output.js';

export default function (command: Command): void {
  command
    .description("Measure each implementation of a topology's steps on this machine, and keep the profiles")
    .argument('<file>', 'a topology file, or the name of a shipped one')
    .option(
      '--samples <files...>',
      "one payload a line, or recordings by peek (default: the topology's simulator)",
    )
    .option('--whole', 'take each file of samples as one payload, such as an image')
    .option(
      '--topic <topic>',
      'the topic of the samples (default: as recorded, or one that the topology reads)',
    )
    .addOption(dataDirOption())
    .addOption(jsonOption())
    .action(run);
}

const figure = (value: number): string => String(value >= 100 ? Math.round(value) : +value.toPrecision(3));

function asTable(profiles: Profiles): string {
  const rows = [
    ['step', 'implementation', 'ms', 'CPU ms', 'main thread ms', 'bytes in', 'results', 'bytes out'],
    ...[...profiles].flatMap(([step, byName]) =>
      [...byName].map(([name, p]) => [
        ...[step, name],
        ...[p.serviceMs, p.cpuMs, p.mainThreadMs, p.inputBytes, p.selectivity, p.outputBytes].map(figure),
      ]),
    ),
  ];
  return aligned(rows, 2).join('\n');
}

async function run(file: string, flags: ProfileOptions & { json?: boolean }): Promise<void> {
  if (!flags.samples && (flags.whole || flags.topic))
    throw new UsageError('--whole and --topic need --samples');
  const result = await profileTopology(file, flags, stderrLogger());
  const { topology, deviceType, findings, unmeasured } = result;
  if (flags.json) {
    const profiles = findings.list().flatMap((found) => {
      return 'profile' in found
        ? { step: found.step, implementation: found.implementation, ...found.profile }
        : [];
    });
    return printJson({ topology, deviceType, file: result.file, profiles, unmeasured });
  }
  console.log(`${topology} on ${deviceType}, for each input tuple:\n\n${asTable(findings.steps)}\n`);
  if (unmeasured.length > 0)
    console.log(`Not measured, for having effects or no usable input: ${unmeasured.join(', ')}`);
  console.log(`Kept in ${result.file}`);
}
