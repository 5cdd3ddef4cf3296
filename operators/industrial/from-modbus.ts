import { declarePart, z, type OptionsOf, type Source } from 'freshet';
import type { Reading } from '../reading.js';
import { byName, fromSamples, sensorOption, timeoutOption } from './device.js';
import { findLibrary } from './modbus-connection.js';
import { ModbusPoller } from './modbus-poller.js';
import { orderOption, planRequests, registerOf, registerOption, unitIdOption } from './modbus-registers.js';

export const declaration = declarePart({
  name: 'fromModbus',
  summary:
    'Polls a [Modbus TCP](industrial.md#modbus-tcp) device, and emits a reading for each register. It needs the ' +
    'package `modbus-serial`.',
  options: z.strictObject({
    host: z
      .string()
      .regex(/^([\w.-]+|[\da-f]*:[\da-f]*:[\w:.%]*)$/i, 'expected a name or an IP address, without a port')
      .describe("The device's name or IP address"),
    port: z.int().min(1).max(65_535).default(502).describe('Its TCP port'),
    sensor: sensorOption,
    registers: byName(registerOption).describe(
      "[What to read](industrial.md#registers), by each reading's name",
    ),
    everyMs: z.int().min(10).max(86_400_000).default(1_000).describe('The time from one poll to the next'),
    timeoutMs: timeoutOption.default(3_000).describe('The time limit for connecting, and for each request'),
    unitId: unitIdOption.default(1).describe('The unit, or slave, to ask'),
    wordOrder: orderOption.default('big').describe("With `big`, a value's first register is its highest"),
    byteOrder: orderOption.default('big').describe("With `big`, a register's first byte is its higher"),
    maxGap: z
      .int()
      .min(0)
      .default(0)
      .describe('How many unwanted addresses a request may cover, to join the registers on either side'),
    zeroBased: z
      .boolean()
      .default(false)
      .describe('Confirms that an address such as `holding: 40001` is not meant as a reference number'),
  }),
});

export function fromModbus(options: OptionsOf<typeof declaration>): Source<Reading> {
  return declaration.source<Reading>(options, (checked) => {
    const registers = Object.entries(checked.registers).map(([name, given]) =>
      registerOf(name, given, checked),
    );
    return {
      check: findLibrary,
      fromMessage: fromSamples(registers),
      open(context) {
        context.setConnected(context.simulated);
        if (!context.simulated)
          void new ModbusPoller(context, checked, planRequests(registers, checked.maxGap)).run();
      },
    };
  });
}
