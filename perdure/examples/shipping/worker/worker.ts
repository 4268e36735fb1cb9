// A Perdure tool is a plain Temporal activity that takes the arguments and a context.
import { ApplicationFailure } from "@temporalio/activity";
import { NativeConnection, Worker } from "@temporalio/worker";

type Shipment = { shipTo: { countryCode: string; postalCode?: string }; parcels: { weightGrams: number }[] };
type Context = { tenant: string; user: string | null; idempotencyKey: string };

const CENTS_PER_KILO = new Map([["US", 400], ["DE", 900], ["CN", 1100]]);

async function quoteShipment({ shipTo, parcels }: Shipment, context: Context) {
  const rate = CENTS_PER_KILO.get(shipTo.countryCode.toUpperCase());
  if (rate === undefined) {
    // The type ToolError says that nothing was changed. Its first detail is the error's code.
    throw ApplicationFailure.nonRetryable(`We do not ship to ${shipTo.countryCode}.`, "ToolError", "no_route");
  }
  const lines = parcels.map(({ weightGrams }) => ({ weightGrams, priceCents: rate * Math.ceil(weightGrams / 1000) }));
  return { quotedFor: context.user, totalCents: lines.reduce((sum, line) => sum + line.priceCents, 0), lines };
}

const worker = await Worker.create({
  connection: await NativeConnection.connect({ address: process.env.PERDURE_TEMPORAL_ADDRESS ?? "127.0.0.1:7233" }),
  namespace: process.env.PERDURE_TEMPORAL_NAMESPACE ?? "default",
  taskQueue: "shipping-rates",
  activities: { quoteShipment },
});
await worker.run();
