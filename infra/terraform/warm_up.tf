# Keeps the no-sweep alarm from counting the minutes before the schedule existed as failures.
# The template uses CloudWatch's own warm-up, which most 6.x releases of the provider lack.

resource "terraform_data" "scheduled_since" {
  input            = timestamp()
  triggers_replace = [local.function_arn, var.paused]

  depends_on = [aws_cloudwatch_event_target.sweep, aws_lambda_permission.sweep]

  lifecycle {
    ignore_changes = [input]
  }
}

locals {
  since = {
    for unit, format in { year = "YYYY", month = "M", day = "D", hour = "h", minute = "m" } :
    unit => tonumber(formatdate(format, terraform_data.scheduled_since.output))
  }

  # Terraform has no Unix time. A year that starts in March has its leap day last.
  march_year  = local.since.year - (local.since.month < 3 ? 1 : 0)
  leap_days   = floor(local.march_year / 4) - floor(local.march_year / 100) + floor(local.march_year / 400)
  day_of_year = floor((153 * ((local.since.month + 9) % 12) + 2) / 5) + local.since.day
  unix_day    = 365 * local.march_year + local.leap_days + local.day_of_year - 719469
  unix_time   = ((local.unix_day * 24 + local.since.hour) * 60 + local.since.minute) * 60

  warmed_up = "IF(EPOCH(measured) <= ${local.unix_time}, 1, FILL(measured, 0))"
}
