#!/usr/bin/env bash
# Deploys what `cargo lambda build --release` built, with its role, log group and two rules.
#
#   REAPER_KUBECONFIG_SECRET=NAME infra/cargo-lambda/deploy.sh [FUNCTION_NAME]
#
# Every REAPER_* variable becomes a setting of the function. SUBNET_IDS and SECURITY_GROUP_IDS
# (separated by commas) put it in a VPC, where it then stays. KMS_KEY_ARN names the secret's key.
# LOG_LEVEL is INFO unless set. It needs the AWS CLI v2, and can be run again to update.
set -euo pipefail

fail() {
  echo "error: $1" >&2
  exit 2
}

name=${1:-ec2-node-reaper}
secret=${REAPER_KUBECONFIG_SECRET:-}
parameter=${REAPER_KUBECONFIG_PARAMETER:-}
audience=${REAPER_API_AUDIENCE:-}
[[ ${secret:+set}${parameter:+set}${audience:+set} == set ]] ||
  fail "Set exactly one of REAPER_KUBECONFIG_SECRET, REAPER_KUBECONFIG_PARAMETER and REAPER_API_AUDIENCE."
[[ $audience =~ ^[A-Za-z0-9/_.:-]*$ ]] || fail "Use only letters, digits and / _ . : - in REAPER_API_AUDIENCE."
if [[ ${REAPER_API_CA:-} == *-----* ]]; then
  REAPER_API_CA=$(base64 <<<"$REAPER_API_CA" | tr -d '\n')
fi
[[ ${SUBNET_IDS:+set} == "${SECURITY_GROUP_IDS:+set}" ]] || fail "Set both SUBNET_IDS and SECURITY_GROUP_IDS, or neither."
level=${LOG_LEVEL:-INFO}
[[ $level =~ ^(DEBUG|INFO|WARN|ERROR)$ ]] || fail "Set LOG_LEVEL to DEBUG, INFO, WARN or ERROR."
region=${AWS_REGION:-${AWS_DEFAULT_REGION:-$(aws configure get region || true)}}
[[ -n $region ]] || fail "Set AWS_REGION."
export AWS_REGION=$region AWS_PAGER=""
caller=$(aws sts get-caller-identity --query Arn --output text)
IFS=: read -r _ partition _ _ account _ <<<"$caller"

arn() {
  echo "arn:$partition:$1:$region:$account:$2"
}

# Adds a statement to the role's policy: RESOURCE ACTION...
allow() {
  local actions
  actions=$(printf '"%s",' "${@:2}")
  statements+="{\"Effect\":\"Allow\",\"Action\":[${actions%,}],\"Resource\":\"$1\"${condition:-}},"
}

# The function's subnets and groups, each sorted and separated by commas.
query="[join(',', sort(VpcConfig.SubnetIds || \`[]\`)), join(',', sort(VpcConfig.SecurityGroupIds || \`[]\`))]"
if network=$(aws lambda get-function-configuration --function-name "$name" --query "$query" --output text 2>&1); then
  exists=yes
  read -r subnets groups <<<"$network"
else
  [[ $network == *ResourceNotFoundException* ]] || fail "Could not tell whether $name is in a VPC: $network"
  exists="" subnets="" groups=""
fi

sorted() {
  tr ',' '\n' <<<"$1" | LC_ALL=C sort | paste -sd, -
}

moves=""
if [[ -n ${SUBNET_IDS:-} && "$(sorted "$SUBNET_IDS") $(sorted "$SECURITY_GROUP_IDS")" != "$subnets $groups" ]]; then
  moves=yes subnets=$SUBNET_IDS groups=$SECURITY_GROUP_IDS
fi

statements=""
allow '*' ec2:DescribeInstances ec2:DescribeNetworkInterfaces ec2:DescribeSubnets
case $secret,$parameter in
  ,)
    condition=",\"Condition\":{\"ForAllValues:StringEquals\":{\"sts:IdentityTokenAudience\":[\"$audience\"]},"
    condition+='"Null":{"sts:IdentityTokenAudience":"false"},"NumericLessThanEquals":{"sts:DurationSeconds":"900"}}'
    allow '*' sts:GetWebIdentityToken
    condition=""
    ;;
  arn:*,) allow "$secret" secretsmanager:GetSecretValue ;;
  *,) allow "$(arn secretsmanager "secret:$secret-??????")" secretsmanager:GetSecretValue ;;
  ,arn:*) allow "$parameter" ssm:GetParameter ;;
  *) allow "$(arn ssm "parameter/${parameter#/}")" ssm:GetParameter ;;
esac
allow "$(arn logs "log-group:/aws/lambda/$name:*")" logs:CreateLogStream logs:PutLogEvents
if [[ -n ${KMS_KEY_ARN:-} ]]; then
  store=${secret:+secretsmanager}
  condition=",\"Condition\":{\"StringLike\":{\"kms:ViaService\":\"${store:-ssm}.*\"}}" allow "$KMS_KEY_ARN" kms:Decrypt
fi
if [[ -n ${REAPER_NOTIFY_TOPIC:-} ]]; then
  allow "$REAPER_NOTIFY_TOPIC" sns:Publish
fi
if [[ -n $subnets ]]; then
  allow '*' ec2:{AssignPrivateIpAddresses,CreateNetworkInterface,DeleteNetworkInterface} \
    ec2:UnassignPrivateIpAddresses
fi

role=$name-$region
if ! aws iam get-role --role-name "$role" >/dev/null 2>&1; then
  trust='{"Effect":"Allow","Principal":{"Service":"lambda.amazonaws.com"},"Action":"sts:AssumeRole"}'
  aws iam create-role --role-name "$role" \
    --assume-role-policy-document "{\"Version\":\"2012-10-17\",\"Statement\":[$trust]}" >/dev/null
fi
aws iam put-role-policy --role-name "$role" --policy-name ec2-node-reaper \
  --policy-document "{\"Version\":\"2012-10-17\",\"Statement\":[${statements%,}]}"

if ! aws logs put-retention-policy --log-group-name "/aws/lambda/$name" --retention-in-days 30 2>/dev/null; then
  aws logs create-log-group --log-group-name "/aws/lambda/$name"
  aws logs put-retention-policy --log-group-name "/aws/lambda/$name" --retention-in-days 30
fi

# In a file, because --env-var would split a selector at its commas.
settings=$(mktemp)
trap 'rm -f "$settings"' EXIT
for variable in "${!REAPER_@}"; do
  echo "$variable=\"${!variable}\""
done >"$settings"
options=(--binary-name ec2-node-reaper --region "$region" --env-file "$settings")
options+=(--role "arn:$partition:iam::$account:role/$role" ${AWS_ENDPOINT_URL:+--endpoint-url "$AWS_ENDPOINT_URL"})

# Lambda refuses a new role, or new rights, until IAM has spread them. Only trying tells when.
patiently() {
  local deadline=$((SECONDS + 120)) output words
  local passing="cannot be assumed by Lambda|execution role does not have permissions"
  passing+="|KMS key is invalid for CreateGrant|throttled by EC"
  until output=$("$@" 2>&1); do
    # The message comes wrapped and framed.
    words=$(LC_ALL=C tr -cs '[:alpha:]' ' ' <<<"$output")
    if [[ ! $words =~ $passing ]] || ((SECONDS > deadline)); then
      echo "$output" >&2
      exit 1
    fi
    echo "Waiting until Lambda can use the role $role ..." >&2
    sleep 3
  done
  echo "$output"
}

# Lambda refuses changes to a function that is pending or updating, which in a VPC takes minutes.
settle() {
  echo "Waiting until the function is active ..." >&2
  aws lambda wait function-active-v2 --function-name "$name"
  aws lambda wait function-updated-v2 --function-name "$name"
}

# cargo-lambda sends the settings first, and gives up on a VPC change before it has sent the code.
# That would leave new settings on the old binary, so it is never given the VPC of a function that exists.
if [[ -z $exists && -n $moves ]]; then
  options+=(--subnet-ids "$subnets" --security-group-ids "$groups")
elif [[ -n $moves ]]; then
  settle
  patiently aws lambda update-function-configuration --function-name "$name" \
    --vpc-config "SubnetIds=$subnets,SecurityGroupIds=$groups" >/dev/null
fi
[[ -z $exists ]] || settle
patiently cargo lambda deploy "$name" "${options[@]}"
settle
aws lambda update-function-configuration --function-name "$name" \
  --logging-config "LogFormat=JSON,ApplicationLogLevel=$level,LogGroup=/aws/lambda/$name" >/dev/null
aws lambda wait function-updated-v2 --function-name "$name"

# The sweep is the retry.
aws lambda put-function-event-invoke-config --function-name "$name" \
  --maximum-retry-attempts 0 --maximum-event-age-in-seconds 300 >/dev/null

# Makes a rule that invokes the function: SUFFIX PUT_RULE_OPTION...
add_rule() {
  local rule=$name-$1 state
  # put-rule enables a rule unless it is told the state.
  if ! state=$(aws events describe-rule --name "$rule" --query State --output text 2>&1); then
    [[ $state == *ResourceNotFoundException* ]] || fail "Could not tell whether $rule is paused: $state"
    state=ENABLED
  elif [[ $state == *DISABLED* ]]; then
    state=DISABLED
    echo "$rule stays paused. Resume it with: aws events enable-rule --name $rule" >&2
  else
    state=ENABLED
  fi
  aws events put-rule --name "$rule" --state "$state" "${@:2}" >/dev/null
  aws lambda remove-permission --function-name "$name" --statement-id "$rule" 2>/dev/null || true
  aws lambda add-permission --function-name "$name" --statement-id "$rule" --action lambda:InvokeFunction \
    --principal events.amazonaws.com --source-arn "$(arn events "rule/$rule")" >/dev/null
  aws events put-targets --rule "$rule" --targets "Id=reaper,Arn=$(arn lambda "function:$name")" >/dev/null
}

add_rule sweep --schedule-expression 'rate(1 minute)'
states='"terminated"'
if [[ ${REAPER_STOPPED:-} =~ ^\ *[Rr][Ee][Ll][Ee][Aa][Ss][Ee]\ *$ ]]; then
  states+=',"stopped","pending","running"'
fi
add_rule terminated --event-pattern \
  "{\"source\":[\"aws.ec2\"],\"detail-type\":[\"EC2 Instance State-change Notification\"],\"detail\":{\"state\":[$states]}}"
echo "Deployed. Check it with: cargo lambda invoke --remote $name --data-file events/doctor.json"
