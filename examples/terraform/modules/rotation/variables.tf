variable "credential" {
  description = "The credential's id, such as orders/app."
  type        = string
}

variable "rotate_when_changed" {
  description = "Any change of this value rotates the credential once. So does the first apply."
  type        = any
}

variable "config" {
  description = "Keyturn's config file."
  type        = string
  default     = "keyturn.yaml"
}

variable "stack" {
  description = "A deployed Keyturn stack, in place of the config file."
  type        = string
  default     = null
}

variable "end_grace" {
  description = "Whether to cut short a grace period that is running. If false, the apply fails until that has ended."
  type        = bool
  default     = true
}

variable "read" {
  description = "Whether to read the credential into the output \"secret\"."
  type        = bool
  default     = false
}

variable "key_file" {
  description = "The key that keeps what was read out of the state. It is created if missing, and needed only from a plan to its apply."
  type        = string
  default     = ".terraform/keyturn.pem"
}
