data "external" "settled" {
  program = [
    "keyturn", "--json", "wait", "--timeout", "30m",
    "--rds-cluster", aws_rds_cluster.orders.cluster_identifier,
    "--region", aws_rds_cluster.orders.region,
  ]
  depends_on = [aws_rds_cluster_instance.orders]
}

data "aws_secretsmanager_secret_version" "master" {
  secret_id  = data.external.settled.result.secretArn
  version_id = data.external.settled.result.versionId
}

locals {
  # Use local.master.username and local.master.password.
  master = jsondecode(data.aws_secretsmanager_secret_version.master.secret_string)
}

# Terraform hides the command's warnings, so this shows whether the password was tried.
output "master_login" {
  value = data.external.settled.result.login
}
