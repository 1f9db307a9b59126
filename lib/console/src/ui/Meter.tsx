export function Meter({
  label,
  value,
  limit,
  tone,
}: {
  label: string;
  value: number;
  limit: number;
  tone?: "good" | "warning";
}) {
  const share = limit > 0 ? Math.min(1, value / limit) : 1;
  return (
    <div
      class={`meter ${tone ?? (share >= 0.9 ? "bad" : share >= 0.8 ? "warning" : "active")}`}
      role="meter"
      aria-label={label}
      aria-valuenow={Math.round(share * 100)}
    >
      <div style={{ width: `${share * 100}%` }} />
    </div>
  );
}
