// Runs transformations with @grafana/data. A frame, in and out, maps each field's name to its values.
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

globalThis.window = {}; // Only now: on loading, the library would take it for a browser.
grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((each) => ({
    id: each.id,
    name: each.name,
    transformation: async () => each,
  })),
);

const typeOf = (name) => (name === "Time" ? "time" : name.startsWith("Value") ? "number" : "string");
const { frames, steps } = JSON.parse(require("fs").readFileSync(0, "utf8"));
steps.forEach((step) => grafana.standardTransformersRegistry.get(step.id)); // It would skip an unknown one.
const data = frames.map((frame) =>
  grafana.toDataFrame({ fields: Object.entries(frame).map(([name, values]) => ({ name, type: typeOf(name), values })) }),
);
lastValueFrom(grafana.transformDataFrame(steps, data)).then((result) => {
  const plain = result.map((frame) => Object.fromEntries(frame.fields.map((field) => [field.name, field.values])));
  console.log(JSON.stringify(plain));
});
