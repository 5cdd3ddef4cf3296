import { declarePart, z, type OptionsOf, type Source } from 'freshet';
import type { Reading } from '../reading.js';
import { secret, setting } from '../sinks/settings.js';
import { byName, fromSamples, sensorOption, timeoutOption } from './device.js';
import { findLibrary, loadLibrary } from './opcua-library.js';
import { OpcUaReader } from './opcua-reader.js';

const NODE_ID =
  /^(ns=\d{1,5};|nsu=.+?;)?(i=\d{1,10}|s=.+|g=[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}|b=[\w+/=]+)$/;

const nodeId = z.string().regex(NODE_ID, 'expected a node id, such as ns=2;s=Speed or ns=3;i=1001');

const nodeOption = z.union([
  nodeId,
  z.strictObject({ id: nodeId, unit: z.string().optional(), sensor: z.string().min(1).optional() }),
]);

export const declaration = declarePart({
  name: 'fromOpcUa',
  summary:
    'Subscribes to nodes of an [OPC UA](industrial.md#opc-ua) server, and emits a reading for each change. It ' +
    'needs the package `node-opcua-client`.',
  options: z.strictObject({
    url: z
      .string()
      .regex(/^opc\.tcp:\/\/[^\s/]/, 'expected a URL such as opc.tcp://plc:4840')
      .refine((url) => !url.includes('@'), 'keep the login out of the URL: use the option login')
      .describe("The server's endpoint, such as `opc.tcp://plc:4840`"),
    sensor: sensorOption,
    nodes: byName(nodeOption).describe("The node ids, by each reading's name"),
    security: z
      .enum(['encrypt', 'sign', 'none'])
      .default('encrypt')
      .describe('Whether messages are signed and encrypted, only signed, or neither'),
    policy: z
      .enum(['Basic256Sha256', 'Aes128_Sha256_RsaOaep', 'Aes256_Sha256_RsaPss'])
      .default('Basic256Sha256')
      .describe('The security policy'),
    login: z
      .strictObject({ username: setting, password: secret })
      .optional()
      .describe(
        'The password is `{ env: NAME }` or `{ file: PATH }`. Without a login, the session is anonymous',
      ),
    samplingMs: z
      .int()
      .min(0)
      .default(250)
      .describe('How often the server looks for a change. With 0, as often as it can'),
    queueSize: z
      .int()
      .min(1)
      .max(1_000_000)
      .default(1_000)
      .describe('How many changes of each node the server is asked to keep during an outage'),
    timeoutMs: timeoutOption.default(10_000).describe('The time limit for each request'),
  }),
});

export function fromOpcUa(options: OptionsOf<typeof declaration>): Source<Reading> {
  return declaration.source<Reading>(options, (checked) => {
    const nodes = Object.entries(checked.nodes).map(([name, given]) => {
      const node = typeof given === 'string' ? { id: given } : given;
      return { ...node, name, sensor: node.sensor ?? checked.sensor };
    });
    return {
      check: findLibrary,
      fromMessage: fromSamples(nodes),
      async open(context) {
        context.setConnected(context.simulated);
        if (!context.simulated) void new OpcUaReader(context, await loadLibrary(), checked, nodes).run();
      },
    };
  });
}
