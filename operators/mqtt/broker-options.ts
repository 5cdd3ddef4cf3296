import { createHash } from 'node:crypto';
import { mqtt, z, type BrokerSettings, type StepContext } from 'freshet';

const url = z
  .string()
  .min(1)
  .refine((text) => !text.includes('@'), 'keep the login out of the URL: use username and passwordEnv');

export const clientIdOption = z
  .string()
  .refine((id) => !mqtt.clientIdProblem(id), { error: ({ input }) => mqtt.clientIdProblem(String(input)) })
  .optional()
  .describe('The MQTT client id, for a broker that allows only certain ones');

/** The option names secrets and never holds them, because a topology's code is sent to every node. */
export const brokerOption = z
  .union([
    url,
    z.strictObject({
      url,
      username: z.string().optional(),
      passwordEnv: z.string().optional(),
      passwordFile: z.string().optional(),
      caFile: z.string().optional(),
      certFile: z.string().optional(),
      keyFile: z.string().optional(),
      version: z.enum(['3.1.1', '5']).optional(),
      clientId: clientIdOption,
    }),
  ])
  .optional()
  .describe(
    "A broker other than the cluster's: a URL, or `{ url, username, passwordEnv, passwordFile, caFile, " +
      'certFile, keyFile, version, clientId }`. Files and variables are read on the node that runs the step',
  );

type BrokerOption = z.output<typeof brokerOption>;

export const urlOf = (option: BrokerOption): string | undefined =>
  typeof option === 'object' ? option.url : option;

/** A step's own broker, or `undefined` for the cluster's. Simulated data always uses the cluster's broker. */
export function ownBroker(option: BrokerOption, context: StepContext): BrokerSettings | undefined {
  if (option === undefined || context.simulated) return undefined;
  if (typeof option === 'string') return mqtt.readBrokerSettings({ url: option });
  const { passwordEnv, version, ...rest } = option;
  const password = passwordEnv && process.env[passwordEnv];
  if (passwordEnv && !password) throw new Error(`${passwordEnv} is not set on the node ${context.node}`);
  return mqtt.readBrokerSettings({
    ...rest,
    password,
    protocolVersion: version && (version === '5' ? 5 : 4),
  });
}

/**
 * The client id that a step's options ask for, if any. A broker allows one connection for each id, so each of the
 * step's tasks adds its own suffix.
 */
export function chosenClientId(
  { clientId, broker }: { clientId?: string; broker?: BrokerOption },
  { onEach, node, instance, simulated, replaying }: StepContext,
): string | undefined {
  const id = clientId ?? (typeof broker === 'object' ? broker.clientId : undefined);
  return (
    id &&
    [id, onEach && node, instance > 0 && instance, simulated && 'simulated', replaying && 'replay']
      .filter(Boolean)
      .join('-')
  );
}

/** A stable client id of 23 letters and digits, the most that MQTT requires a broker to accept. */
export function clientIdFor(...names: (string | number)[]): string {
  return `freshet${createHash('sha256').update(JSON.stringify(names)).digest('hex').slice(0, 16)}`;
}
