import { awaySince } from "../api/client";
import { useCell } from "../cell";
import { localTime } from "../format";
import { useSystem, whyActionsAreOff } from "../system";
import { Notice } from "../ui/layout";

export function Banners() {
  const away = useCell(awaySince);
  const off = whyActionsAreOff(useSystem().session);
  return (
    <div class="banners">
      {away !== undefined && (
        <Notice tone="bad" role="alert">
          <strong>The program is not answering.</strong> What you see is from{" "}
          {localTime(away).slice(11)}. This page keeps trying, and goes on by itself once the
          program is back.
        </Notice>
      )}
      {off && <Notice tone="neutral">{off}</Notice>}
    </div>
  );
}
